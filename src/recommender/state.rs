//! What the recommender knows of one workload.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Shift;
use crate::api::usage_history::Cursor;
use crate::index::IndexedWorkload;
use crate::model::history::{Recorder, Sample};
use crate::model::reason::Reason;
use crate::model::usage::Reading;
use crate::model::workload::{OwnerRef, WorkloadId};
use crate::recommend::evaluation::{Evaluation, Inputs};

/// One failed read is routine, and worth no condition.
const STRIKES: u32 = 2;

pub struct Book {
    pub workload: OwnerRef,
    pub opened: Timestamp,
    pub recorder: Recorder,
    /// Unset until something has been asked for usage.
    pub source: Option<&'static str>,
    pub cursor: Option<Cursor>,
    pub is_being_read: bool,
    /// The last of each container, by Pod UID.
    pub readings: HashMap<String, HashMap<String, Reading>>,
    failure: Option<(Reason, u32)>,

    pub last: Option<Look>,
    /// After a write that failed.
    pub retry_at: Option<Timestamp>,

    /// Counts the changes to its history.
    pub revision: u64,
    pub saved_revision: u64,
    /// Unset until the first save.
    pub next_save: Option<Timestamp>,
    /// A later release wrote what is stored, so it is left as it is.
    pub is_foreign: bool,
}

pub struct Look {
    pub inputs: Inputs,
    pub evaluation: Evaluation,
    /// It follows a change of inputs.
    pub is_exact: bool,
}

impl Book {
    pub fn new(workload: &OwnerRef) -> Self {
        Self {
            workload: workload.clone(),
            opened: Timestamp::now(),
            recorder: Recorder::default(),
            source: None,
            cursor: None,
            is_being_read: false,
            readings: HashMap::new(),
            failure: None,
            last: None,
            retry_at: None,
            revision: 0,
            saved_revision: 0,
            next_save: None,
            is_foreign: false,
        }
    }

    pub fn record(&mut self, samples: impl IntoIterator<Item = Sample>) {
        self.revision += u64::from(self.recorder.record(samples));
    }

    /// Notes how a read went.
    pub fn report(&mut self, source: &'static str, failure: Option<Reason>) {
        let had_failed = self.failure().is_some();
        let strikes = self.failure.as_ref().map_or(0, |(_, strikes)| *strikes);
        self.failure = failure.map(|reason| (reason, strikes.saturating_add(1)));
        if self.failure.is_none() || self.failure().is_some() {
            self.source = Some(source);
        }
        if had_failed != self.failure().is_some() {
            self.look_again();
        }
    }

    pub fn failure(&self) -> Option<&Reason> {
        self.failure.as_ref().filter(|(_, strikes)| *strikes >= STRIKES).map(|(reason, _)| reason)
    }

    pub fn look_again(&mut self) {
        if let Some(last) = &mut self.last {
            last.evaluation.due = None;
        }
    }
}

impl Shift<'_> {
    /// A book lasts as long as its workload, even while the namespace is not labelled.
    pub fn open_books(&self) {
        let (index, mut books) = (self.recommender.store.index(), self.books.lock());
        books.retain(|id, book| index.workload(id).is_some_and(|workload| workload.object.identity == book.workload));
        for workload in index.measured() {
            books.entry(workload.id()).or_insert_with(|| Book::new(&workload.object.identity));
        }
    }

    /// Visits each workload that is measured, holding the locks for one at a time.
    pub fn each_book(&self, mut visit: impl FnMut(&IndexedWorkload<'_>, &mut Book)) {
        for id in self.measured() {
            self.with_book(&id, &mut visit);
        }
    }

    pub fn measured(&self) -> Vec<WorkloadId> {
        self.recommender.store.index().measured().map(|workload| workload.id()).collect()
    }

    pub fn with_book<T>(&self, id: &WorkloadId, visit: impl FnOnce(&IndexedWorkload<'_>, &mut Book) -> T) -> Option<T> {
        let (index, mut books) = (self.recommender.store.index(), self.books.lock());
        let workload = index.workload(id)?;
        Some(visit(&workload, books.get_mut(id).filter(|book| book.workload == workload.object.identity)?))
    }
}
