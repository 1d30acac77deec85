//! Holds clients to their byte rates (KIP-13). As in Kafka, the request that goes over is served,
//! and its connection then waits until the excess is paid for.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::metadata::{Quota, QuotaEntity, Whom};

/// How many seconds of its rate an idle client saves up.
const SAVINGS: f64 = 1.0;

/// A default quota gives each client id an account. Past this many in debt, new ones share one.
const MAX_ACCOUNTS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    Produce,
    Fetch,
}

/// The user and the client id, as far as the quota goes by them.
type Holder = (Direction, Option<String>, Option<String>);

/// The quota that applies to a request.
#[derive(Debug, PartialEq)]
pub struct Allowance {
    /// In bytes a second.
    pub rate: u64,
    holder: Holder,
}

#[derive(Default)]
pub struct Quotas(Mutex<Accounts>);

#[derive(Default)]
struct Accounts {
    all: HashMap<Holder, Account>,
    swept: Option<Instant>,
}

struct Account {
    /// The bytes not yet paid for as of `at`, savings aside.
    owed: f64,
    at: Instant,
    rate: f64,
}

impl Allowance {
    pub fn of(
        quotas: &BTreeMap<QuotaEntity, Quota>,
        direction: Direction,
        user: &str,
        client: &str,
    ) -> Option<Self> {
        if quotas.is_empty() {
            return None;
        }
        // Kafka's order: the user decides first, and the more exact comes first.
        let ways = |name: &str| [Whom::Named(name.into()), Whom::Default, Whom::Any];
        let mut entities = ways(user)
            .into_iter()
            .flat_map(|user| ways(client).map(|client| QuotaEntity { user: user.clone(), client }));
        entities.find_map(|entity| {
            let quota = quotas.get(&entity)?;
            let rate = if direction == Direction::Produce { quota.produce } else { quota.fetch }?;
            let part = |whom: Whom, name: &str| (whom != Whom::Any).then(|| name.to_owned());
            Some(Self {
                rate,
                holder: (direction, part(entity.user, user), part(entity.client, client)),
            })
        })
    }
}

impl Account {
    fn owed_at(&self, now: Instant) -> f64 {
        (self.owed - now.saturating_duration_since(self.at).as_secs_f64() * self.rate).max(0.0)
    }
}

impl Quotas {
    /// Gives how long the client has to wait.
    pub fn charge(
        &self,
        Allowance { rate, mut holder }: Allowance,
        bytes: u64,
        now: Instant,
    ) -> Duration {
        let Accounts { all, swept } = &mut *self.0.lock();
        if swept.is_none_or(|at| now > at + Duration::from_secs(10)) {
            all.retain(|_, account| account.owed_at(now) > 0.0);
            *swept = Some(now);
            metrics::gauge!("sluicegate_quota_accounts").set(all.len() as f64);
        }
        if all.len() >= MAX_ACCOUNTS && !all.contains_key(&holder) {
            holder = (holder.0, None, None);
        }
        let (direction, rate) = (holder.0, rate as f64);
        let account = all.entry(holder).or_insert(Account { owed: 0.0, at: now, rate });
        *account = Account { owed: account.owed_at(now) + bytes as f64, at: now, rate };
        let wait = Duration::from_millis(((account.owed / rate - SAVINGS) * 1000.0) as u64);
        if !wait.is_zero() {
            let request = if direction == Direction::Produce { "Produce" } else { "Fetch" };
            metrics::counter!("sluicegate_quota_throttles_total", "request" => request)
                .increment(1);
        }
        wait
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Whom::{Any, Default as Each};

    fn named(name: &str) -> Whom {
        Whom::Named(name.into())
    }

    fn entry(user: Whom, client: Whom, rate: u64) -> (QuotaEntity, Quota) {
        (QuotaEntity { user, client }, Quota { produce: Some(rate), fetch: None })
    }

    #[test]
    fn quotas_outrank_each_other_as_in_kafka() {
        let order = [
            (named("u"), named("c")),
            (named("u"), Each),
            (named("u"), Any),
            (Each, named("c")),
            (Each, Each),
            (Each, Any),
            (Any, named("c")),
            (Any, Each),
        ];
        let all = Vec::from_iter(
            order.into_iter().zip(0..).map(|((user, client), rank)| entry(user, client, rank)),
        );
        for rank in 0..all.len() {
            let quotas = all[rank..].iter().cloned().collect();
            assert_eq!(
                Allowance::of(&quotas, Direction::Produce, "u", "c").unwrap().rate,
                rank as u64
            );
            assert_eq!(Allowance::of(&quotas, Direction::Fetch, "u", "c"), None);
        }
    }

    #[test]
    fn a_users_clients_share_its_rate_and_wait_for_what_goes_beyond() {
        let (rates, quotas, start) =
            ([entry(Each, Any, 1000)].into(), Quotas::default(), Instant::now());
        let wait = |(user, client, bytes, second)| {
            let allowance = Allowance::of(&rates, Direction::Produce, user, client).unwrap();
            quotas.charge(allowance, bytes, start + Duration::from_secs(second)).as_millis()
        };
        let requests = [
            ("ann", "a", 1000, 0),
            ("ann", "b", 2000, 0),
            ("bob", "a", 1500, 0),
            ("ann", "a", 500, 2),
            ("ann", "a", 1250, 60),
        ];
        assert_eq!(requests.map(wait), [0, 2000, 500, 500, 250]);
    }
}
