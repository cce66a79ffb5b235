//! [`Programs`] lists all that a control plane runs. It is looked up first, so that nothing starts
//! if a part is missing.

use std::path::{Path, PathBuf};

use chipless_core::{
    driver::Error,
    stack::{Controller, KUBERAY, Stack},
};

use crate::{controllers, hollow::process::Component, toolchain::Toolchain};

pub struct Programs {
    pub etcd: PathBuf,
    pub api_server: PathBuf,
    pub scheduler: PathBuf,
    pub controller_manager: PathBuf,
    pub is_kubernetes_pinned: bool,
    /// The user's CRDs for KubeRay, on a cluster that does not run it.
    pub crds_alone: Option<PathBuf>,
    pub controllers: Vec<ControllerProgram>,
}

#[derive(Clone, PartialEq)]
pub struct ControllerProgram {
    pub component: Component,
    pub program: PathBuf,
    pub controller: Controller,
}

impl Programs {
    pub fn find(toolchain: &Toolchain, stack: &Stack) -> Result<Self, Error> {
        let mut programs = Self {
            etcd: toolchain.etcd()?,
            api_server: toolchain.program("kube-apiserver")?,
            scheduler: toolchain.program("kube-scheduler")?,
            controller_manager: toolchain.program("kube-controller-manager")?,
            is_kubernetes_pinned: toolchain.bin_dir.is_none(),
            crds_alone: toolchain.crds.clone().filter(|_| stack.omits_kuberay),
            controllers: Vec::new(),
        };
        if !stack.omits_kuberay {
            programs.controllers.push(operator(toolchain, stack)?);
        }
        for controller in controllers::beside_kuberay(stack, controllers::RunsIn::Sandbox)? {
            programs.controllers.push(ControllerProgram {
                component: Component::Controller(controller.name.clone()),
                program: controllers::program_of(&controller)?,
                controller,
            });
        }
        Ok(programs)
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let own = [&self.etcd, &self.api_server, &self.scheduler, &self.controller_manager];
        let controllers = self.controllers.iter().map(|controller| &controller.program);
        own.into_iter().chain(controllers).map(PathBuf::as_path)
    }
}

pub fn operator(toolchain: &Toolchain, stack: &Stack) -> Result<ControllerProgram, Error> {
    let mut controller = KUBERAY.to_controller(stack);
    controller.crds = Some(toolchain.crds()?);
    controller.args.push(format!("--feature-gates={}", stack.gates_flag()));
    Ok(ControllerProgram {
        component: Component::Operator,
        program: toolchain.operator()?,
        controller,
    })
}
