//! What each request asks of its caller, as in Apache Kafka.
//!
//! The table takes no request that is not [`Guarded`]. Its screen stands before its handler: it
//! takes out of the request whatever the caller may not ask, and out of the answer whatever the
//! caller may not see. The only questions that it can put to the ACLs are the needs that it declares,
//! and those are what the manual shows.

mod check;
mod cluster;
mod configs;
mod groups;
mod metadata;
mod offsets;
#[cfg(test)]
mod page;
mod records;
mod topics;
mod transactions;

use std::marker::PhantomData;
use std::ops::Deref;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::Request;

pub use self::check::{Check, Denials, Need};
pub use self::records::{FETCH, PRODUCE, Sight};
use super::Context;
use super::misdirected::Refusable;
use crate::metadata::Image;

pub trait Guarded: Request {
    /// Empty only for what anyone may ask.
    const NEEDS: &[Need];

    /// Whether the screen would go wrong for lack of a change that another instance has just made.
    fn is_ahead_of(&self, _: &Image) -> bool {
        false
    }

    /// Not called without `security.authorize`. It must not hold the image when it takes its checks.
    fn screen(&mut self, guard: Guard<Self>) -> Verdict<Self::Response>;
}

pub enum Verdict<Response> {
    /// The request goes to its handler.
    Pass,
    /// What is left of it does, and the handler's answer is then changed by this.
    Amend(Box<dyn FnOnce(&mut Response) + Send>),
    /// It goes no further.
    Answer(Response),
}

pub struct Guard<'a, R>(&'a Context, PhantomData<R>);

impl<'a, R: Guarded> Guard<'a, R> {
    pub fn of(context: &'a Context) -> Self {
        Self(context, PhantomData)
    }

    /// One for each of the request's needs, in their order.
    pub fn checks<const N: usize>(&self) -> [Check; N] {
        const { assert!(N == R::NEEDS.len(), "each need that is declared must be checked") };
        std::array::from_fn(|place| R::NEEDS[place].check(self.0))
    }

    /// Answers the whole request with the error, if there is one.
    fn settle(&self, request: &R, outcome: Result<(), ResponseError>) -> Verdict<R::Response>
    where
        R: Refusable,
    {
        outcome.map_or_else(|error| self.refuse(request, error), |()| Verdict::Pass)
    }

    fn refuse(&self, request: &R, error: ResponseError) -> Verdict<R::Response>
    where
        R: Refusable,
    {
        Verdict::Answer(request.refusal(error, self.version))
    }
}

impl<R> Deref for Guard<'_, R> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.0
    }
}

fn amend<Response>(change: impl FnOnce(&mut Response) + Send + 'static) -> Verdict<Response> {
    Verdict::Amend(Box::new(change))
}

/// Has `answer` deal with as much of the request as the caller may ask.
pub async fn screened<R: Guarded, T>(
    mut request: R,
    context: &Context,
    answer: impl FnOnce(R) -> T,
) -> R::Response
where
    T: Future<Output = R::Response>,
{
    if !context.config.security.authorize {
        return answer(request).await;
    }
    let is_ahead = request.is_ahead_of(&context.metadata.image());
    context.catch_up_if(|_| is_ahead).await;
    let change = match request.screen(Guard::of(context)) {
        Verdict::Pass => None,
        Verdict::Amend(change) => Some(change),
        Verdict::Answer(response) => return response,
    };
    let mut response = answer(request).await;
    change.into_iter().for_each(|change| change(&mut response));
    response
}
