//! Lets a part of one instance ask the same part of another. An instance asks itself in the same way.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::metadata::Metadata;
use crate::net::{Calls, Channel, Message, serve_calls};
use crate::types::InstanceId;

/// Longer than a coordinator waits for a commit.
const PATIENCE: Duration = Duration::from_secs(10);

pub trait Question<D>: Send + 'static {
    type Answer: Message;

    fn answer(self, site: &D) -> impl Future<Output = Self::Answer> + Send;
}

/// A part that asks and answers. [`desk`] makes one.
pub trait Desk: Sized + Send + Sync + 'static {
    /// Any of its questions.
    type Call: Message;

    fn lines(&self) -> (&Metadata, &Calls<Self::Call, Vec<u8>>);

    fn take(self: Arc<Self>, call: Self::Call) -> impl Future<Output = Vec<u8>> + Send + 'static;

    /// Answers another instance until its connection ends.
    async fn serve(self: Arc<Self>, from: InstanceId, channel: Channel) {
        serve_calls(from, channel, |call| self.clone().take(call)).await;
    }

    /// None if there is no answer, in which case the question may yet take effect.
    async fn ask<Q: Question<Self> + Into<Self::Call>>(
        &self,
        to: InstanceId,
        question: Q,
    ) -> Option<Q::Answer> {
        let (metadata, calls) = self.lines();
        if to == metadata.here() {
            return timeout(PATIENCE, question.answer(self)).await.ok();
        }
        let address = metadata.image().instances().get(&to)?.peer.clone()?;
        let answer = timeout(PATIENCE, calls.call(to, address, question.into())).await;
        postcard::from_bytes(&answer.ok()?.ok()?).ok()
    }

    /// The other instances that serve.
    fn others(&self) -> Vec<InstanceId> {
        let (metadata, _) = self.lines();
        let image = metadata.image();
        let all = image.instances().keys().copied();
        all.filter(|id| *id != metadata.here() && image.serves(*id)).collect()
    }

    async fn ask_others<Q: Question<Self> + Into<Self::Call> + Clone>(
        &self,
        question: Q,
    ) -> Vec<(InstanceId, Option<Q::Answer>)> {
        let mut asked = Vec::new();
        for id in self.others() {
            let question = question.clone();
            asked.push(async move { (id, self.ask(id, question).await) });
        }
        join_all(asked).await
    }

    /// The answers of the instances that give one, this one's among them.
    async fn ask_all<Q: Question<Self> + Into<Self::Call> + Clone>(
        &self,
        question: Q,
    ) -> Vec<Q::Answer> {
        let here = self.lines().0.here();
        let (own, others) =
            tokio::join!(self.ask(here, question.clone()), self.ask_others(question));
        own.into_iter().chain(others.into_iter().filter_map(|(_, answer)| answer)).collect()
    }
}

/// Makes a struct with the fields `metadata` and `calls` a [`Desk`] for these questions.
macro_rules! desk {
    ($desk:ty: $($question:ident),+) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub enum Call { $($question($question)),+ }

        $(impl From<$question> for Call {
            fn from(question: $question) -> Self {
                Self::$question(question)
            }
        })+

        impl $crate::site::Desk for $desk {
            type Call = Call;

            fn lines(&self) -> (&$crate::metadata::Metadata, &$crate::net::Calls<Call, Vec<u8>>) {
                (&self.metadata, &self.calls)
            }

            async fn take(self: std::sync::Arc<Self>, call: Call) -> Vec<u8> {
                let answer = match call {
                    $(Call::$question(it) => postcard::to_stdvec(&it.answer(&self).await)),+
                };
                answer.expect("a vector takes any message")
            }
        }
    };
}

pub(crate) use desk;
