use clap::{Args, Subcommand};

use super::{flags::Target, intervene::Hands};
use crate::{
    backend::Error,
    observation::World,
    scenario::{Action, cloud::Resize},
};

/// Change the node pools of a hollow cluster that is up
#[derive(Args)]
pub struct Pool {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Give a pool another size
    ///
    /// As gcloud does, it returns once the new nodes have registered, or the old ones have gone.
    /// New nodes are Ready a little later, and offer their devices later still.
    #[group(skip)]
    Resize {
        #[command(flatten)]
        resize: Resize,
        #[command(flatten)]
        target: Target,
    },
}

impl Pool {
    pub fn run(self) -> anyhow::Result<()> {
        let Verb::Resize { resize, target } = self.verb;
        let mut hands = Hands::on(&target)?;
        hands.act(&Action::Intervene(hands.read(|fleet| resize.on(fleet))?))?;
        let is_done = |world: &World| {
            let mut nodes = world.nodes().filter(|node| node.host.pool.spec.name == resize.pool);
            world.pool(&resize.pool).is_some_and(|pool| pool.coming == 0 || pool.blocked.is_some())
                && nodes.all(|node| node.plight.leaving.is_none())
        };
        hands.wait_until(is_done)?;
        match hands.world.pool(&resize.pool).and_then(|pool| pool.blocked.as_ref()) {
            Some(why) => {
                Err(Error::Environment(format!("pool {} cannot grow yet: {why}", resize.pool))
                    .into())
            }
            None => Ok(()),
        }
    }
}
