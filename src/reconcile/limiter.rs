//! A token bucket whose rate can change under it, as a function of `now`.
//!
//! Namespaces that find it empty take turns, so one with a great deal to do starves no other.

use jiff::{SignedDuration, Timestamp};

use crate::model::time::{earlier_by, later_by};
use crate::settings::cluster::Rate;

/// How long a place in the queue is kept for a namespace that may have nothing left to do.
const RESERVATION_TIMEOUT: SignedDuration = SignedDuration::from_secs(5);

pub struct Bucket {
    /// When the bucket would have been empty, had it only filled since.
    empty_at: Timestamp,
    /// The namespaces that wait, each with when its place lapses. A token is kept back for each.
    queue: Vec<(String, Timestamp)>,
}

impl Bucket {
    /// A new leader cannot know what the last one spent, so it starts with nothing.
    pub fn empty(now: Timestamp) -> Self {
        Self { empty_at: now, queue: Vec::new() }
    }

    pub fn full() -> Self {
        Self::empty(Timestamp::UNIX_EPOCH)
    }

    pub fn available(&mut self, namespace: &str, rate: Rate, now: Timestamp) -> usize {
        // Clamping to the burst and to now also forgives a clock that has jumped.
        self.empty_at = self.empty_at.max(earlier_by(now, rate.time_for(rate.burst as usize))).min(now);
        let latest = later_by(now, RESERVATION_TIMEOUT.saturating_add(rate.time_for(self.queue.len())));
        self.queue.iter_mut().for_each(|(_, lapses)| *lapses = latest.min(*lapses));
        self.queue.retain(|(_, lapses)| now < *lapses);
        let earned = now.duration_since(self.empty_at).as_micros() * i128::from(rate.quota);
        let tokens = usize::try_from(earned / (i128::from(rate.window_seconds.max(1)) * 1_000_000)).unwrap_or(0);
        tokens.saturating_sub(self.place_of(namespace))
    }

    pub fn take(&mut self, namespace: &str, tokens: usize, rate: Rate) {
        self.empty_at = later_by(self.empty_at, rate.time_for(tokens));
        self.queue.retain(|(other, _)| tokens == 0 || other != namespace);
    }

    /// Puts the namespace in the queue, and returns when there should be a token for it.
    pub fn wait(&mut self, namespace: &str, rate: Rate, now: Timestamp) -> Timestamp {
        let place = self.place_of(namespace);
        let due = later_by(self.empty_at, rate.time_for(place + 1)).max(now);
        self.queue
            .splice(place..self.queue.len().min(place + 1), [(namespace.into(), later_by(due, RESERVATION_TIMEOUT))]);
        due
    }

    pub fn waiting_namespaces(&self) -> usize {
        self.queue.len()
    }

    fn place_of(&self, namespace: &str) -> usize {
        self.queue.iter().position(|(other, _)| other == namespace).unwrap_or(self.queue.len())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fixtures::{NOW, later, seeded};
    use crate::settings::cluster::Rate;

    const RATE: Rate = Rate { quota: 5, window_seconds: 30, burst: 10 };

    #[test]
    fn it_starts_empty_and_fills_to_the_burst() {
        let mut bucket = Bucket::empty(NOW);
        assert_eq!(
            ["0s", "5s", "6s", "30s", "1h"].map(|by| bucket.available("shop", RATE, later(by))),
            [0, 0, 1, 5, 10]
        );
        bucket.take("shop", 10, RATE);
        assert_eq!(
            (bucket.available("shop", RATE, later("1h")), bucket.wait("shop", RATE, later("1h"))),
            (0, later("1h6s"))
        );
    }

    #[test]
    fn namespaces_take_turns_however_often_one_of_them_asks() {
        for rate in [RATE, Rate { burst: 1, ..RATE }] {
            let (mut bucket, mut served) = (Bucket::empty(NOW), String::new());
            let mut due = [("a", NOW), ("b", NOW), ("c", NOW)];
            for now in (0..380).map(|tenths| NOW + SignedDuration::from_millis(100 * tenths)) {
                for (namespace, due) in due.iter_mut().filter(|(namespace, due)| *namespace == "a" || *due <= now) {
                    let tokens = bucket.available(namespace, rate, now);
                    bucket.take(namespace, tokens, rate);
                    (*due, served) = (bucket.wait(namespace, rate, now), served.clone() + &namespace.repeat(tokens));
                }
            }
            assert_eq!(served, "abcabc");
        }
    }

    #[test]
    fn a_turn_that_is_not_taken_lapses() {
        let mut bucket = Bucket::empty(NOW);
        bucket.wait("gone", RATE, NOW);
        assert_eq!(["10s", "11s"].map(|by| bucket.available("shop", RATE, later(by))), [0, 1]);
    }

    proptest! {
        #![proptest_config(seeded(200))]

        #[test]
        fn no_span_holds_more_than_the_burst_and_its_quota(gaps in prop::collection::vec(0..20_000_i64, 1..60)) {
            let (mut bucket, mut now, mut taken) = (Bucket::empty(NOW), NOW, Vec::new());
            for gap in gaps {
                now += SignedDuration::from_millis(gap * gap / 2000);
                let tokens = bucket.available("shop", RATE, now);
                bucket.take("shop", tokens, RATE);
                taken.extend(vec![now; tokens]);
            }
            for (index, first) in taken.iter().enumerate() {
                prop_assert!((taken.len() - index) as i64 <= 10 + now.duration_since(*first).as_secs() / 6);
            }
        }
    }
}
