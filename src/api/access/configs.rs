//! The requests about configs, whose resources are of several types.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_configs_response::DescribeConfigsResult;
use kafka_protocol::messages::*;

use super::{Check, Guard, Guarded, Need, Verdict, amend};
use crate::api::configs::{GROUP, TOPIC};
use crate::api::wire::repeated;
use crate::security::acl::Operation::{self, AlterConfigs, DescribeConfigs};

const fn needs(operation: Operation) -> [Need; 3] {
    [
        Need::topic(operation, "each topic"),
        Need::group(operation, "each group"),
        Need::cluster(operation, "the cluster, for any other resource"),
    ]
}

fn require(
    [topic, group, cluster]: &[Check; 3],
    kind: i8,
    name: &str,
) -> Result<(), ResponseError> {
    match kind {
        TOPIC => topic.require(name),
        GROUP => group.require(name),
        _ => cluster.require_cluster(),
    }
}

impl Guarded for DescribeConfigsRequest {
    const NEEDS: &[Need] = &needs(DescribeConfigs);

    fn screen(&mut self, guard: Guard<Self>) -> Verdict<DescribeConfigsResponse> {
        let (checks, mut refusals) = (guard.checks(), Vec::new());
        self.resources.retain(|it| {
            let outcome = require(&checks, it.resource_type, &it.resource_name);
            refusals.extend(outcome.err().map(|error| {
                DescribeConfigsResult::default()
                    .with_resource_type(it.resource_type)
                    .with_resource_name(it.resource_name.clone())
                    .with_error_code(error.code())
                    .with_error_message(None)
            }));
            outcome.is_ok()
        });
        amend(|response: &mut Self::Response| response.results.extend(refusals))
    }
}

/// `$lacks_value` says whether a config needs a value that it does not have.
macro_rules! alters {
    ($request:ty, $result:ty, |$config:ident| $lacks_value:expr) => {
        impl Guarded for $request {
            const NEEDS: &[Need] = &needs(AlterConfigs);

            fn screen(&mut self, guard: Guard<Self>) -> Verdict<Self::Response> {
                let (checks, mut refusals) = (guard.checks(), Vec::new());
                let keys =
                    self.resources.iter().map(|it| (it.resource_type, it.resource_name.clone()));
                let twice = repeated(keys);
                self.resources.retain(|it| {
                    let Err(denial) = require(&checks, it.resource_type, &it.resource_name) else {
                        return true;
                    };
                    // Kafka's broker looks for these before its controller looks at the caller.
                    let is_invalid = twice.contains(&(it.resource_type, it.resource_name.clone()))
                        || !repeated(it.configs.iter().map(|config| &config.name)).is_empty()
                        || it.configs.iter().any(|$config| $lacks_value);
                    let error = if is_invalid { ResponseError::InvalidRequest } else { denial };
                    let refusal = <$result>::default()
                        .with_resource_type(it.resource_type)
                        .with_resource_name(it.resource_name.clone());
                    refusals.push(refusal.with_error_code(error.code()).with_error_message(None));
                    false
                });
                amend(|response: &mut Self::Response| response.responses.extend(refusals))
            }
        }
    };
}

const DELETE: i8 = 1;

alters!(AlterConfigsRequest, alter_configs_response::AlterConfigsResourceResponse, |config| {
    config.value.is_none()
});
alters!(
    IncrementalAlterConfigsRequest,
    incremental_alter_configs_response::AlterConfigsResourceResponse,
    |config| config.value.is_none() && config.config_operation != DELETE
);
