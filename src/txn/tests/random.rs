//! Producers that fight over the id, and whose requests are repeated at any later time.

use fastrand::Rng;

use super::*;

/// An epoch that was handed out, and which of the id's producers got it.
#[derive(Clone, Copy)]
struct Held {
    author: Author,
    producer: usize,
}

struct Fight {
    story: Scenario,
    rng: Rng,
    held: Vec<Held>,
    /// The latest producer to start. All others are fenced.
    producer: usize,
    /// What the open transaction has been told that it holds.
    added: Vec<PartitionKey>,
    /// How its producer has asked for it to end.
    asked: Option<Marker>,
}

impl Fight {
    fn start_producer(&mut self) {
        let aborts = self.story.machine.get(ID).is_some_and(|it| it.phase == Phase::Ongoing);
        let given = self.story.init(None);
        self.producer += usize::from(aborts || given.is_ok());
        if let Ok(author) = given {
            assert!(self.held.iter().all(|it| it.author != author), "an epoch is given twice");
            self.held.push(Held { author, producer: self.producer });
        }
    }

    fn request(&mut self) {
        let age = if self.rng.bool() { 0 } else { self.rng.usize(..4) };
        let Some(&Held { author, producer }) = self.held.iter().nth_back(age) else { return };
        let flow = [Flow::Explicit, Flow::Implicit][self.rng.usize(..2)];
        let was_open = self.story.entry().phase == Phase::Ongoing;
        let outcome = match self.rng.u8(..8) {
            0 => self.story.init(Some(author)),
            1..4 => {
                let marker = [Abort, Commit][self.rng.usize(..2)];
                let ended = self.story.end(author, marker, flow);
                if ended.is_ok() && was_open {
                    self.asked = Some(marker);
                }
                ended
            }
            _ => {
                let index = self.rng.i32(0..4);
                self.story
                    .add(author, index)
                    .map(|()| self.added.push(partition(index).0))
                    .map(|()| author)
            }
        };
        if let Ok(author) = outcome {
            assert_eq!(producer, self.producer, "a fenced producer goes on");
            assert!(author.epoch <= LAST_EPOCH);
            self.held.push(Held { author, producer });
        }
    }

    fn deliver(&mut self) {
        for decision in self.story.deliver() {
            self.added.sort();
            self.added.dedup();
            assert_eq!(decision.partitions, std::mem::take(&mut self.added));
            assert_eq!(decision.marker, self.asked.take().unwrap_or(Abort));
        }
    }

    fn skip_to_last_epoch(&mut self) {
        if self.story.entry().phase == Phase::Ongoing {
            self.held.push(Held { author: self.story.exhaust(), producer: self.producer });
        }
    }
}

#[test]
fn no_fenced_producer_goes_on_and_each_transaction_ends_as_its_producer_asked() {
    for seed in 0..200 {
        let (story, rng) = (Scenario::new(), Rng::with_seed(seed));
        let mut fight =
            Fight { story, rng, held: Vec::new(), producer: 0, added: Vec::new(), asked: None };
        fight.start_producer();
        for _ in 0..200 {
            match fight.rng.u8(..40) {
                0..2 => fight.start_producer(),
                2..4 => fight.story.fail_over(),
                4..7 => fight.story.advance(TIMEOUT / 2),
                7 => fight.skip_to_last_epoch(),
                8..18 => fight.deliver(),
                _ => fight.request(),
            }
        }
        fight.story.advance(TIMEOUT);
        fight.deliver();
        assert!(fight.added.is_empty(), "seed {seed} leaves a transaction open");
    }
}
