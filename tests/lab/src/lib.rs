//! A real kernel and a real cluster for tests.
