//! DescribeUserScramCredentials (KIP-554): the credentials that logins are checked against.

use std::collections::BTreeSet;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult as Described,
};
use kafka_protocol::messages::{
    DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse,
};

use super::failure::{Failure, report};
use super::wire::{distinct, text};
use super::{Context, Handler};
use crate::metadata::Image;

impl Handler for DescribeUserScramCredentialsRequest {
    async fn handle(self, context: &Context) -> DescribeUserScramCredentialsResponse {
        context.catch_up_if(|_| true).await;
        let (image, asked) = (context.metadata.image(), self.users.unwrap_or_default());
        let results = if asked.is_empty() {
            let configured = context.config.security.users.iter().map(|user| &user.name);
            let names = BTreeSet::from_iter(configured.chain(image.users().keys()));
            let found = |name: &String| Some(result(name, Ok(infos(context, &image, name).ok()?)));
            names.into_iter().filter_map(found).collect()
        } else {
            let asked = distinct(asked, |user| user.name.clone()).into_iter();
            asked
                .map(|(user, is_repeated)| match is_repeated {
                    true => result(&user.name, Err(Failure::duplicate())),
                    false => result(&user.name, infos(context, &image, &user.name)),
                })
                .collect()
        };
        DescribeUserScramCredentialsResponse::default().with_results(results)
    }
}

fn infos(context: &Context, image: &Image, user: &str) -> Result<Vec<CredentialInfo>, Failure> {
    let credentials = context.realm.configured(user).or(image.users().get(user));
    let unknown = || Failure::new(ResponseError::ResourceNotFound, "the user has no credential");
    let credentials = credentials.filter(|it| !it.is_empty()).ok_or_else(unknown)?;
    let infos = credentials.iter().map(|(hash, credential)| {
        let iterations = credential.iterations.get() as i32;
        CredentialInfo::default().with_mechanism(*hash as i8).with_iterations(iterations)
    });
    Ok(infos.collect())
}

fn result(user: &str, infos: Result<Vec<CredentialInfo>, Failure>) -> Described {
    let (code, message) = report(&infos);
    Described::default()
        .with_user(text(user))
        .with_error_code(code)
        .with_error_message(message)
        .with_credential_infos(infos.unwrap_or_default())
}
