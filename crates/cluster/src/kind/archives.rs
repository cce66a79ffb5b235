//! [`ImageArchives`] fetches each image once, before a cluster is made, and then loads it into all
//! the nodes. Otherwise every node would pull it, on the scenario's clock.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use chipless_core::driver::{Attempt, Error};

use super::image::{self, PackedImage};
use crate::{container_engine::ContainerEngine, registry::ClusterEntry};

pub struct ImageArchives<'a> {
    engine: ContainerEngine,
    entry: &'a ClusterEntry,
    /// The offline nodes have their images already, and no registry can be reached.
    is_offline: bool,
    files: BTreeMap<String, PathBuf>,
}

impl<'a> ImageArchives<'a> {
    pub fn new(engine: ContainerEngine, entry: &'a ClusterEntry, is_offline: bool) -> Self {
        Self { engine, entry, is_offline, files: BTreeMap::new() }
    }

    /// Adds an image, and pulls it first if the engine lacks it.
    pub async fn add(&mut self, image: &str) -> Result<(), Error> {
        // An archive does not keep the digest by which a pod would ask for such an image.
        let is_left_to_nodes = self.is_offline || image.contains('@');
        if !is_left_to_nodes && !self.engine.has_image(image).await {
            tracing::info!("pulling {image}");
            self.engine.pull(image).await?;
        }
        self.add_if_present(image).await
    }

    pub async fn add_if_present(&mut self, image: &str) -> Result<(), Error> {
        if !self.files.contains_key(image) && self.engine.has_image(image).await {
            let file = self.next_file();
            self.engine.save(image, &file).await?;
            self.files.insert(image.into(), file);
        }
        Ok(())
    }

    /// Adds an image of chipless itself, and returns its name.
    pub async fn add_plugin(&mut self) -> Result<String, Error> {
        let program = image::plugin_program().trying_to("find chipless's own executable")?;
        if image::can_run_on(&self.engine.architecture().await?) {
            return self.add_program(image::PLUGIN, &program).await;
        }
        let image = image::build_plugin(self.engine, &program).await?;
        self.add(&image).await?;
        Ok(image)
    }

    /// Adds an image that runs a program, and returns its name.
    pub async fn add_program(&mut self, name: &str, program: &Path) -> Result<String, Error> {
        let architecture = self.engine.architecture().await?;
        let image = PackedImage::of_program(name, program, &architecture).await?;
        let file = self.next_file();
        fs::write(&file, image.archive).trying_to(format!("write {}", file.display()))?;
        self.files.insert(image.name.clone(), file);
        Ok(image.name)
    }

    fn next_file(&self) -> PathBuf {
        self.entry.folder.join(format!("image-{}.tar", self.files.len()))
    }

    pub async fn load_into_nodes(self) -> Result<(), Error> {
        for file in self.files.into_values() {
            let kind = self.engine.kind().with_long_timeout();
            kind.args(["load", "image-archive", "--name", &self.entry.name])
                .arg(&file)
                .run()
                .await?;
            fs::remove_file(file).trying_to("remove an image archive")?;
        }
        Ok(())
    }
}
