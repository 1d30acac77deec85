//! A command's own look at the primary, since the last poll's may be out of date.

use kafka_protocol::ResponseError;

use crate::fanout::description::{self, Description};
use crate::fanout::orders::OrderError;
use crate::fanout::primary::{Primary, PrimaryError, Source, Survey};
use crate::fanout::running::{Fanout, Link, Sighting};
use crate::types::ClusterId;

pub struct Inspection {
    pub primary: Primary,
    pub cluster: ClusterId,
    /// Those that the link selects.
    pub topics: Vec<(Source, Result<Description, ResponseError>)>,
}

/// Tries the instance that answered last, and then the `url`.
pub async fn inspect(fanout: &Fanout, link: &Link) -> Result<Inspection, OrderError> {
    let last = fanout.sighting.lock().as_ref().map(|it| it.address.clone());
    let others = fanout.config.url.iter().filter(|it| Some(*it) != last.as_ref());
    let mut failures = Vec::new();
    for address in last.iter().chain(others) {
        let looked = async {
            let mut primary = fanout.connect(address).await?;
            let Survey { cluster, instances, topics } =
                primary.survey(|name| link.config.selector.selects(name)).await?;
            let asked: Vec<_> = topics.iter().map(|source| (source, None)).collect();
            let answers =
                description::ask(&mut primary, &cluster, &link.config.config, &asked).await?;
            let sighting =
                Sighting { address: address.clone(), cluster: cluster.clone(), instances };
            *fanout.sighting.lock() = Some(sighting);
            let topics = topics.into_iter().zip(answers).collect();
            Ok::<_, PrimaryError>(Inspection { primary, cluster, topics })
        };
        match looked.await {
            Ok(inspection) => return Ok(inspection),
            Err(error) => failures.push(format!("{:?}: {error}", address.to_string())),
        }
    }
    Err(OrderError::NoPrimary(failures.join("; ")))
}
