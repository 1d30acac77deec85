//! A client may ask this instance about a change that another has only just made.

use kafka_protocol::ResponseError;

use super::Services;
use super::context::Context;
use super::failure::Failure;
use crate::metadata::Image;
use crate::types::PartitionKey;

impl Services {
    /// Learns of every change made so far, if the image is `lacking`. While etcd is away the image
    /// is the best that there is, and the answer does not wait.
    pub(super) async fn catch_up_if(&self, lacking: impl FnOnce(&Image) -> bool) {
        let is_due = {
            let image = self.metadata.image();
            !image.out_of_touch && lacking(&image)
        };
        if is_due {
            let _answered_from_the_image_anyway = self.metadata.catch_up().await;
        }
    }

    /// The same, if one of the topics that `name` finds in `asked` is unknown.
    pub(super) async fn catch_up_on<T>(&self, asked: &[T], name: impl Fn(&T) -> Option<&str>) {
        let mut names = asked.iter().filter_map(name);
        self.catch_up_if(|image| names.any(|name| image.topic(name).is_none())).await;
    }
}

impl Context {
    /// Of the answers to a reader that is `ahead` of the log here, those whose partition may have a
    /// new owner by now. Told that its offset is wrong, the reader would skip or repeat records. A
    /// link judges that for itself, by the epochs.
    pub(super) async fn maybe_lost<T>(&self, mut ahead: Vec<(PartitionKey, T)>) -> Vec<T> {
        if ahead.is_empty() || self.caller.is_link {
            return Vec::new();
        }
        let out_of_touch = self.metadata.image().out_of_touch;
        if !out_of_touch && self.metadata.catch_up().await.is_ok() {
            let (image, here) = (self.metadata.image(), self.metadata.here());
            let owner =
                |key: &PartitionKey| image.topic_by_id(key.topic)?.placement(key.index)?.owner;
            ahead.retain(|(key, _)| owner(key) != Some(here));
        }
        ahead.into_iter().map(|(_, answer)| answer).collect()
    }

    /// Learns of every change made so far. A link deletes and promotes by some answers, so where
    /// that cannot be done it gets an error, and others the image as it is.
    pub(super) async fn catch_up_for_caller(&self) -> Result<(), Failure> {
        if !self.caller.is_link {
            self.catch_up_if(|_| true).await;
            return Ok(());
        }
        if self.metadata.image().out_of_touch {
            let why = "this instance is out of touch with etcd";
            return Err(Failure::new(ResponseError::RequestTimedOut, why));
        }
        Ok(self.metadata.catch_up().await?)
    }
}
