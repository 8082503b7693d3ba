//! OpenTofu, with the AWS provider that was installed beside it.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use e2e::{Rig, process, tools};

pub struct Tofu<'a> {
    rig: &'a Rig,
    folder: PathBuf,
}

impl<'a> Tofu<'a> {
    /// An override spares each command the hashing of a provider of several hundred megabytes.
    pub fn init(rig: &'a Rig, configuration: &str) -> Result<Self> {
        let tofu = Self { rig, folder: tempfile::tempdir_in(rig.folder())?.keep() };
        let provider = tools::repository().join(".tools/tofu/provider");
        let settings = format!("provider_installation {{\n dev_overrides {{ \"hashicorp/aws\" = {provider:?} }}\n}}");
        fs::write(rig.folder().join(".tofurc"), settings)?;
        tofu.write(configuration)?;
        tofu.run(&["get"])?;
        Ok(tofu)
    }

    pub fn write(&self, configuration: &str) -> Result<()> {
        Ok(fs::write(self.folder.join("main.tf"), format!("provider \"aws\" {{}}\n{configuration}"))?)
    }

    pub fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut tofu = self.rig.command(tools::tool("tofu")?);
        tofu.current_dir(&self.folder).env("TF_INPUT", "0").env("TF_CLI_ARGS", "-no-color");
        process::run(tofu.args(arguments))?.success()
    }

    /// As JSON.
    pub fn plan(&self) -> Result<String> {
        self.run(&["plan", "-out=plan"])?;
        self.run(&["show", "-json", "plan"])
    }
}
