//! Temporary folders. Removing thousands of files can take seconds, so that goes on beside the next step.

use std::{
    cell::RefCell,
    path::Path,
    thread::{self, JoinHandle},
};

use tempfile::TempDir;

use crate::Attempt;

/// Dropping it waits until the last folder is gone.
#[derive(Default)]
pub struct Sweeper(RefCell<Option<JoinHandle<()>>>);

pub struct Scratch<'a> {
    folder: Option<TempDir>,
    sweeper: &'a Sweeper,
}

impl Sweeper {
    pub fn scratch(&self) -> Attempt<Scratch<'_>> {
        let folder = tempfile::tempdir().map_err(|error| format!("no temporary folder could be made: {error}"))?;
        Ok(Scratch { folder: Some(folder), sweeper: self })
    }

    fn finish(&self) {
        self.0.take().map(JoinHandle::join);
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Scratch<'_> {
    pub fn path(&self) -> &Path {
        self.folder.as_ref().expect("only dropping takes the folder").path()
    }
}

impl Drop for Scratch<'_> {
    fn drop(&mut self) {
        let folder = self.folder.take();
        self.sweeper.finish();
        self.sweeper.0.replace(thread::Builder::new().spawn(move || drop(folder)).ok());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_folder_outlasts_the_sweeper() {
        let sweeper = Sweeper::default();
        let paths = [500, 500].map(|files| {
            let scratch = sweeper.scratch().unwrap();
            (0..files).for_each(|number| std::fs::write(scratch.path().join(number.to_string()), "").unwrap());
            scratch.path().to_owned()
        });
        drop(sweeper);
        assert_eq!(paths.map(|path| path.exists()), [false; 2]);
    }
}
