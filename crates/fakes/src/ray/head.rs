//! Fakes all that runs in the head of one Ray cluster: the GCS, the jobs, Serve, and the programs
//! that reserve TPU slices.

use chipless_core::{
    observation::Change,
    ray::{AllocationState, DashboardChange, RayAction, RayNodeState},
    units::{Name, Time},
};

use super::{gcs::Gcs, jobs::Jobs, serve::Serve, slices::Reservations};
use crate::{
    kubelet::PodStep,
    nodes::{NodeQueues, PlannedEvent},
};

#[derive(Default)]
pub struct Head {
    pub gcs: Gcs,
    pub jobs: Jobs,
    pub serve: Serve,
    reservations: Reservations,
}

/// Something that is planned to happen in a head.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum HeadTimer {
    /// An actor or a task has run for its time.
    AllocationEnds(Name),
    ReservationTimesOut(Name),
    JobStarts(Name),
    JobEnds(Name),
    /// The replicas of a Serve application have had their time to start.
    ApplicationStarts(Name),
}

/// The time and the cluster that something happens in, and the queues for what follows from it.
pub struct HeadContext<'a> {
    pub now: Time,
    pub cluster: &'a Name,
    pub queues: &'a mut NodeQueues,
}

impl HeadContext<'_> {
    pub fn plan(&mut self, at: Time, timer: HeadTimer) {
        self.queues.events.plan(at, PlannedEvent::Head(self.cluster.clone(), timer));
    }

    pub fn cancel(&mut self, timer: HeadTimer) {
        self.queues.events.cancel(&PlannedEvent::Head(self.cluster.clone(), timer));
    }

    pub fn show_on_dashboard(&mut self, change: DashboardChange) {
        self.queues.publish(Change::Dashboard { cluster: self.cluster.clone(), change });
    }
}

impl Head {
    pub fn act(&mut self, context: &mut HeadContext<'_>, action: &RayAction) {
        let gcs = &mut self.gcs;
        match action {
            RayAction::Create(set) => gcs.create(set),
            RayAction::ReserveSlices(call) => self.reservations.start(context, gcs, call),
            RayAction::End(names) => {
                self.reservations.end(context, gcs, names);
                gcs.end(context.now, names);
            }
            RayAction::RequestResources { cluster, bundles } => {
                gcs.request_resources(cluster, bundles.clone())
            }
        }
    }

    pub fn fire(&mut self, context: &mut HeadContext<'_>, timer: &HeadTimer) {
        let gcs = &mut self.gcs;
        match timer {
            HeadTimer::AllocationEnds(name) => gcs.finish(context.now, name),
            HeadTimer::ReservationTimesOut(name) => self.reservations.time_out(context, gcs, name),
            HeadTimer::JobStarts(id) => self.jobs.start(context, id),
            HeadTimer::JobEnds(id) => self.jobs.finish(context, gcs, id),
            HeadTimer::ApplicationStarts(name) => self.serve.finish_starting(context, name),
        }
    }

    /// Ends what runs in the head pod itself, and leaves what a fault-tolerant GCS would keep.
    pub fn go_down(&mut self, context: &mut HeadContext<'_>) {
        self.gcs.go_down(context.now, context.cluster);
        self.reservations.end_all(context, &mut self.gcs);
        self.jobs.fail_those_on_the_head(context, &mut self.gcs);
    }

    /// Ends everything, and forgets the jobs and the applications.
    pub fn shut_down(&mut self, context: &mut HeadContext<'_>) {
        self.gcs.go_down(context.now, context.cluster);
        self.jobs.forget(context);
        self.serve.forget(context);
        self.gcs.shut_down(context.now);
        self.reservations.end_all(context, &mut self.gcs);
    }

    /// Publishes what has changed in the GCS, and lets the other parts react, until all is still.
    pub fn publish_changes(&mut self, context: &mut HeadContext<'_>) {
        loop {
            let changes = self.gcs.take_changes();
            if changes.is_empty() {
                return;
            }
            for change in changes {
                context.queues.publish(change.clone());
                self.react(context, &change);
            }
        }
    }

    fn react(&mut self, context: &mut HeadContext<'_>, change: &Change) {
        match change {
            // A pod whose drain ends early stops at once.
            Change::RayNode(node) if node.state != RayNodeState::Alive => {
                let kill = PlannedEvent::Pod(node.pod.clone(), PodStep::Kill);
                context.queues.events.bring_forward(context.now, &kill);
                self.serve.forget_node(context, &node.pod);
            }
            Change::RayAllocation(allocation) => {
                let end = HeadTimer::AllocationEnds(allocation.name.clone());
                match (&allocation.state, self.gcs.lifetime(&allocation.name)) {
                    (AllocationState::Alive(_), Some(time)) => {
                        context.plan(context.now + time, end)
                    }
                    _ => context.cancel(end),
                }
                self.reservations.follow(context, &mut self.gcs, allocation);
                self.jobs.follow(context, &mut self.gcs, allocation);
                self.serve.follow(context, allocation);
            }
            _ => {}
        }
    }
}
