//! Decides what a link does about one topic of its primary. Pure.

use super::description::{Description, Held};
use super::trouble::Trouble;
use crate::metadata::{Custody, Kinship, Phase, Topic};
use crate::types::ClusterId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// This site writes it, or it is passing from one site to another.
    Leave,
    Create,
    Follow,
    /// Another site has been promoted since: drop what that lacks, and follow it.
    Rewind,
    /// This site has been promoted, and the primary still takes records.
    SealPrimary,
    /// The other way round.
    SealHere,
}

/// The link that decides.
#[derive(Clone, Copy)]
pub struct Planner<'a> {
    pub here: &'a ClusterId,
    pub link: &'a str,
    pub takes_new_topics: bool,
}

impl Planner<'_> {
    /// `local` is the topic that has the mirror's name here.
    pub fn step(&self, theirs: &Description, local: Option<&Topic>) -> Result<Step, Trouble> {
        // Where links form a cycle, a site meets copies of its own topics.
        let is_foreign = theirs.lineage.writer() != self.here;
        let Some(local) = local else {
            return Ok(if is_foreign && self.takes_new_topics {
                Step::Create
            } else {
                Step::Leave
            });
        };
        let own = local.lineage_at(self.here);
        let kinship = own.compare(&theirs.lineage);
        let takes_records = theirs.held == Held::Writable;
        match (&local.custody, kinship) {
            (Custody::Mirror(it), _) if it.phase != Phase::Copying => Ok(Step::Leave),
            (Custody::Mirror(it), _) if it.link != self.link => {
                Err(Trouble::OtherLink(it.link.clone()))
            }
            (Custody::Mirror(_), Kinship::Same) => Ok(Step::Follow),
            (Custody::Mirror(_), Kinship::Behind(_)) => Ok(Step::Rewind),
            (Custody::Mirror(_), Kinship::Ahead) => Err(Trouble::StalePrimary),
            (Custody::Mirror(_), Kinship::Unrelated) => Err(Trouble::OtherOrigin),
            (Custody::Mirror(_) | Custody::Sealed(_), Kinship::Apart) => Err(Trouble::OtherHistory),
            (_, Kinship::Unrelated) if is_foreign => Err(Trouble::LocalTopic),
            (_, Kinship::Ahead) if takes_records => Ok(Step::SealPrimary),
            (Custody::Writable, Kinship::Behind(_)) => Ok(Step::SealHere),
            (Custody::Writable, Kinship::Apart) if takes_records => Ok(Step::SealHere),
            // The other may have been lost since, so it is not for this site to stop.
            (Custody::Writable, Kinship::Apart) => {
                Err(Trouble::Rival(theirs.lineage.writer().clone()))
            }
            (Custody::Writable, Kinship::Ahead) => match &theirs.held {
                Held::Sealed(by) if by != self.here => Err(Trouble::Rival(by.clone())),
                _ => Ok(Step::Leave),
            },
            // It was handed over whole, so following the other site sets nothing aside.
            (Custody::Sealed(_), Kinship::Behind(news)) if news.iter().all(|it| it.drained) => {
                Ok(Step::Rewind)
            }
            (Custody::Sealed(_), Kinship::Behind(_)) => Err(Trouble::Superseded),
            _ => Ok(Step::Leave),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::metadata::{Image, Lineage, Mirror, Primary};
    use crate::types::{LeaderEpoch, TopicId};

    fn site(name: &str) -> ClusterId {
        ClusterId(name.into())
    }

    fn promoted(lineage: &Lineage, at: &str, drained: bool) -> Lineage {
        lineage.promoted(site(at), LeaderEpoch(0), drained, Vec::new())
    }

    fn mirror() -> Custody {
        let primary = Primary { cluster: site("there"), url: String::new() };
        Custody::Mirror(Box::new(Mirror::new("l", primary, Phase::Copying)))
    }

    fn step(
        local: Option<(Custody, &Lineage)>,
        held: Held,
        theirs: &Lineage,
    ) -> Result<Step, Trouble> {
        let mut image = Image::with_racks(&["a"]);
        image.put_topic("t", &[1]);
        let local = local.map(|(custody, lineage)| {
            let mut topic = Topic::clone(image.topic("t").unwrap());
            (topic.custody, topic.lineage) = (custody, Some(Arc::new(lineage.clone())));
            topic
        });
        let (configs, warnings) = Default::default();
        let theirs = Description { lineage: Arc::new(theirs.clone()), held, configs, warnings };
        let planner = Planner { here: &site("here"), link: "l", takes_new_topics: true };
        planner.step(&theirs, local.as_ref())
    }

    #[test]
    fn a_topic_is_copied_unless_this_site_was_the_last_to_write_it() {
        let ours = Lineage::new(site("here"), TopicId::random());
        assert_eq!(step(None, Held::Mirror, &ours), Ok(Step::Leave));
        assert_eq!(step(None, Held::Writable, &promoted(&ours, "there", false)), Ok(Step::Create));
    }

    #[test]
    fn a_mirror_follows_a_promotion_and_never_goes_back_behind_it() {
        let old = Lineage::new(site("first"), TopicId::random());
        let (new, rival) = (promoted(&old, "there", false), promoted(&old, "other", false));
        let step = |own, theirs| step(Some((mirror(), own)), Held::Writable, theirs);
        assert_eq!(step(&old, &new), Ok(Step::Rewind));
        assert_eq!(step(&new, &new), Ok(Step::Follow));
        assert_eq!(step(&new, &old), Err(Trouble::StalePrimary));
        assert_eq!(step(&new, &rival), Err(Trouble::OtherHistory));
    }

    #[test]
    fn of_two_sites_that_take_records_one_is_sealed() {
        let old = Lineage::new(site("first"), TopicId::random());
        let (ours, theirs) = (promoted(&old, "here", false), promoted(&old, "there", false));
        let step = |own, held, theirs| step(Some((Custody::Writable, own)), held, theirs);
        assert_eq!(step(&ours, Held::Writable, &old), Ok(Step::SealPrimary));
        assert_eq!(step(&ours, Held::Sealed(site("here")), &old), Ok(Step::Leave));
        assert_eq!(step(&old, Held::Writable, &theirs), Ok(Step::SealHere));
        assert_eq!(step(&ours, Held::Writable, &theirs), Ok(Step::SealHere));
        let rival = Err(Trouble::Rival(site("there")));
        assert_eq!(step(&ours, Held::Mirror, &theirs), rival);
        assert_eq!(step(&ours, Held::Sealed(site("there")), &old), rival);
    }

    #[test]
    fn a_sealed_topic_becomes_a_mirror_unasked_only_if_it_was_drained() {
        let ours = Lineage::new(site("here"), TopicId::random());
        let step = |drained| {
            let sealed = Some((Custody::Sealed(site("there")), &ours));
            step(sealed, Held::Writable, &promoted(&ours, "there", drained))
        };
        assert_eq!((step(true), step(false)), (Ok(Step::Rewind), Err(Trouble::Superseded)));
    }
}
