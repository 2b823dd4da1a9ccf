//! The recommender's loops on a paused clock, with real watches of the fake API server.

mod checkpoints;
mod prometheus;
mod rounds;
mod scene;
