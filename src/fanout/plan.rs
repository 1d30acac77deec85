//! Decides what a link does about one topic of its primary. Pure.

use super::trouble::Trouble;
use crate::config::{Support, TOPIC_KEYS, TopicConfig, TopicConfigError, TopicOverrides};
use crate::metadata::{Mirror, Origin};
use crate::types::ClusterId;

/// What a topic's configs on the primary say about its mirror.
#[derive(Debug, PartialEq)]
pub struct Description {
    pub origin: Origin,
    pub configs: TopicOverrides,
    /// Values that this site does not accept. They are left out, and the mirror goes on.
    pub refused: Vec<TopicConfigError>,
}

/// The topic of the same name on this site.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub mirror: Option<&'a Mirror>,
    pub partitions: usize,
    pub configs: &'a TopicOverrides,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step {
    /// Its origin is this site: the links form a cycle.
    Skip,
    Create,
    Follow {
        grow: bool,
        configure: bool,
    },
}

/// How many replicas are enough is each site's own affair.
fn copied_keys() -> impl Iterator<Item = &'static str> {
    let honoured = TOPIC_KEYS.iter().filter(|key| key.support == Support::Honoured);
    honoured.map(|key| key.name).filter(|name| *name != "min.insync.replicas")
}

/// The configs that a [`Description`] is made from.
pub fn described_keys() -> Vec<&'static str> {
    copied_keys().chain([Origin::CLUSTER_CONFIG, Origin::TOPIC_CONFIG]).collect()
}

impl Description {
    /// `own` is the topic's origin unless it is a mirror itself.
    pub fn new(own: Origin, described: &TopicOverrides) -> Self {
        let origin = Origin::from_configs(described).unwrap_or(own);
        let mut description = Self { origin, configs: TopicOverrides::new(), refused: Vec::new() };
        for (name, value) in copied_keys().filter_map(|name| described.get_key_value(name)) {
            let mut entry = TopicOverrides::from([(name.clone(), value.clone())]);
            match TopicConfig::resolve(&[&entry]) {
                Ok(_) => description.configs.append(&mut entry),
                Err(error) => description.refused.push(error),
            }
        }
        description
    }

    /// `partitions` is how many the primary has.
    pub fn step(
        &self,
        here: &ClusterId,
        link: &str,
        partitions: usize,
        local: Option<Local>,
    ) -> Result<Step, Trouble> {
        if self.origin.cluster == *here {
            return Ok(Step::Skip);
        }
        let Some(local) = local else { return Ok(Step::Create) };
        let mirror = local.mirror.ok_or(Trouble::LocalTopic)?;
        if mirror.link != link {
            return Err(Trouble::OtherLink(mirror.link.clone()));
        }
        if mirror.origin != self.origin {
            return Err(Trouble::OtherOrigin);
        }
        let differs = |(name, value)| local.configs.get::<String>(name) != Some(value);
        let configure = self.configs.iter().any(differs);
        Ok(Step::Follow { grow: local.partitions < partitions, configure })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::TopicId;

    fn origin() -> Origin {
        Origin { cluster: ClusterId::random(), topic: TopicId::random() }
    }

    fn configs(entries: &[(&str, &str)]) -> TopicOverrides {
        entries.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    }

    #[test]
    fn replication_settings_and_refused_values_are_not_copied() {
        let described = configs(&[
            ("retention.ms", "5"),
            ("min.insync.replicas", "2"),
            ("segment.bytes", "14"),
        ]);
        let description = Description::new(origin(), &described);
        assert_eq!(description.configs, configs(&[("retention.ms", "5")]));
        assert_eq!(description.refused.len(), 1);
    }

    #[test]
    fn a_mirror_is_changed_only_where_it_differs() {
        let description = Description::new(origin(), &configs(&[("retention.ms", "5")]));
        let mirror = Mirror {
            diverged: Default::default(),
            link: "l".into(),
            origin: description.origin.clone(),
        };
        let step = |partitions, entries: &[_]| {
            let local = Local { mirror: Some(&mirror), partitions, configs: &configs(entries) };
            description.step(&ClusterId::random(), "l", 2, Some(local)).unwrap()
        };
        let same = [("retention.ms", "5"), ("min.insync.replicas", "2")];
        assert_eq!(step(2, &same), Step::Follow { grow: false, configure: false });
        assert_eq!(step(1, &same), Step::Follow { grow: true, configure: false });
        assert_eq!(step(3, &[]), Step::Follow { grow: false, configure: true });
    }
}
