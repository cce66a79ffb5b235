//! Finds the files that a Python needs, so that its sandbox can hide the rest of the machine.

use std::path::{Path, PathBuf};

use chipless_core::{
    driver::{Attempt, Error},
    ray::RayVersion,
};
use itertools::Itertools;
use serde::Deserialize;

use crate::{command::ExternalCommand, runtime::block_on, toolchain::Toolchain};

/// Any program needs these. None of them holds anything of the user's own.
const SYSTEM_PATHS: [&str; 9] = [
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    "/nix/store",
    "/proc",
    "/dev/null",
    "/dev/urandom",
    "/etc/ld.so.cache",
];

/// It imports neither Ray nor Google's client. A developer's Ray may link to a source tree.
const SURVEY: &str = "
import importlib.util, json, pathlib, sys
found = {name: importlib.util.find_spec(name) for name in ['ray', 'googleapiclient', 'cryptography']}
ray = [pathlib.Path(found['ray'].origin).parent] if found['ray'] else []
links = [path for folder in ray for path in folder.iterdir() if path.is_symlink()]
paths = [sys.prefix, sys.base_prefix, sys.executable, *sys.path, *map(str, ray + links)]
print(json.dumps({'paths': paths, 'missing': [name for name in found if not found[name]]}))
";

#[derive(Clone)]
pub struct Python {
    pub program: PathBuf,
    pub visible_paths: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Survey {
    paths: Vec<PathBuf>,
    missing: Vec<String>,
}

impl Python {
    pub fn find(toolchain: &Toolchain, ray: &RayVersion) -> Result<Self, Error> {
        let program = toolchain.python(ray)?;
        let answer = block_on(ExternalCommand::new(&program).args(["-I", "-c", SURVEY]).run())?;
        let Survey { paths, missing } =
            serde_json::from_str(&answer).trying_to("read Python's paths")?;
        if !missing.is_empty() {
            let advice = match toolchain.python {
                Some(_) => "install ray[default], google-api-python-client and cryptography".into(),
                None => format!("run `chipless setup --ray-version {ray}`"),
            };
            let why = format!("{} lacks {}: {advice}", program.display(), missing.join(" and "));
            return Err(Error::Environment(why));
        }
        let targets = paths.iter().filter_map(|path| path.canonicalize().ok()).collect_vec();
        let own = paths.into_iter().chain(targets).filter(|path| path != Path::new("/")).sorted();
        let visible_paths =
            SYSTEM_PATHS.into_iter().map(PathBuf::from).chain(own).unique().collect();
        Ok(Self { program, visible_paths })
    }
}
