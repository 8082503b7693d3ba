//! The instance types and the prices on disk, for commands. A file that cannot be read or written only costs another read.

use std::{
    error::Error,
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    path::{Path, PathBuf},
};

use iam_policy::Arn;
use serde::{Serialize, de::DeserializeOwned};

use super::catalogue::KEEP_TIME;

pub struct CacheFile(PathBuf);

impl CacheFile {
    /// Each account has its own names for the zones. An endpoint of one's own may be another cloud altogether.
    pub fn new(folder: &Path, name: &str, caller: &str, region: &str) -> Option<Self> {
        let (caller, mut key) = (Arn::parse(caller)?, DefaultHasher::new());
        let endpoints = ["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_EC2", "AWS_ENDPOINT_URL_PRICING"].map(std::env::var_os);
        (env!("CARGO_PKG_VERSION"), caller.partition, caller.account, region, endpoints).hash(&mut key);
        Some(Self(folder.join(format!("{name}-{:016x}.json", key.finish()))))
    }

    pub fn load<T: DeserializeOwned + Default + PartialEq>(&self) -> Option<T> {
        fs::metadata(&self.0).ok()?.modified().ok()?.elapsed().ok().filter(|age| *age < KEEP_TIME)?;
        serde_json::from_slice(&fs::read(&self.0).ok()?).ok().filter(|kept| *kept != T::default())
    }

    pub fn store(&self, value: &impl Serialize) {
        let write = || -> Result<_, Box<dyn Error>> {
            let folder = self.0.parent().ok_or("it has no folder")?;
            fs::create_dir_all(folder)?;
            // Another command may be reading it, so it is replaced whole.
            let file = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&file, serde_json::to_vec(value)?)?;
            Ok(file.persist(&self.0)?)
        };
        if let Err(error) = write() {
            tracing::debug!(%error, "a read was not cached");
        }
    }
}

#[test]
fn it_gives_back_only_a_whole_and_recent_file_of_the_same_account_and_region() {
    let folder = tempfile::tempdir().unwrap();
    let file = |account: &str, region| {
        CacheFile::new(&folder.path().join("new"), "types", &format!("arn:aws:sts::{account}:assumed-role/a/b"), region)
            .unwrap()
    };
    let (own, types) = (file("1", "us-west-2"), vec!["m5.large".to_owned()]);
    own.store(&types);
    assert_eq!(
        [own.load::<Vec<String>>(), file("2", "us-west-2").load(), file("1", "eu-west-1").load()],
        [Some(types.clone()), None, None]
    );
    fs::File::open(&own.0).unwrap().set_modified(std::time::SystemTime::now() - KEEP_TIME).unwrap();
    assert_eq!(own.load::<Vec<String>>(), None);
    fs::write(&own.0, "[{").unwrap();
    assert_eq!(own.load::<Vec<String>>(), None);
}
