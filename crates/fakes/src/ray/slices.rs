//! Fakes the programs that reserve TPU slices: `slice_placement_group` and `JaxTrainer`.

use std::collections::BTreeMap;

use chipless_core::{
    ray::{
        AllocationSet, AllocationState, PlacementGroup, RayAllocation, Request, SliceCaller,
        SliceReservation, bundle_name, labels,
    },
    units::Name,
};
use itertools::Itertools;

use super::{
    gcs::Gcs,
    head::{HeadContext, HeadTimer},
};

/// The calls that are under way or hold slices, by the names of their placement groups.
#[derive(Default)]
pub struct Reservations(BTreeMap<Name, Reservation>);

struct Reservation {
    call: SliceReservation,
    /// The names of the slices whose first hosts it holds.
    claimed: Vec<Name>,
    /// All the bundles that this attempt has made.
    bundles: Vec<Name>,
    /// Whether its last placement group has been placed.
    is_complete: bool,
}

impl Reservations {
    pub fn start(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, call: &SliceReservation) {
        let mut reservation = Reservation {
            call: call.clone(),
            claimed: Vec::new(),
            bundles: Vec::new(),
            is_complete: false,
        };
        reservation.ask_for_more(context, gcs);
        self.0.insert(call.group.name.clone(), reservation);
        self.request_for_trainers(context, gcs, call);
    }

    /// Takes a reservation a step further when one of its bundles is placed.
    pub fn follow(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, bundle: &RayAllocation) {
        let Some(group) = &bundle.placement_group else { return };
        let name = SliceReservation::name_of(group);
        let Some(reservation) = self.0.get_mut(name) else { return };
        let is_the_last_group = *group == reservation.call.group;
        match &bundle.state {
            AllocationState::Alive(_) if is_the_last_group => {
                reservation.is_complete = true;
                context.cancel(HeadTimer::ReservationTimesOut(name.into()));
            }
            AllocationState::Alive(pod) if reservation.bundles.last() == Some(&bundle.name) => {
                let slice =
                    gcs.node(pod).and_then(|it| it.offer.labels.get(labels::TPU_SLICE_NAME));
                let Some(slice) = slice else { return self.release(context, gcs, &name.into()) };
                reservation.claimed.push(slice.clone());
                reservation.ask_for_more(context, gcs);
            }
            // By default, a trainer gives up when it loses a worker.
            AllocationState::Pending
                if reservation.is_complete
                    && reservation.call.caller == SliceCaller::JaxTrainer =>
            {
                self.release(context, gcs, &name.into());
            }
            _ => {}
        }
    }

    pub fn time_out(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, name: &Name) {
        let Some(reservation) = self.0.get_mut(name) else { return };
        if reservation.call.caller == SliceCaller::JaxTrainer {
            gcs.end(context.now, &std::mem::take(&mut reservation.bundles));
            reservation.claimed.clear();
            reservation.ask_for_more(context, gcs);
        } else {
            self.release(context, gcs, name);
        }
    }

    /// Ends the reservations that these bundles are for, whether or not those have been made.
    pub fn end(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, bundles: &[Name]) {
        let ended = self.0.keys().filter(|name| bundles.contains(&bundle_name(name, 0)));
        for name in ended.cloned().collect_vec() {
            self.release(context, gcs, &name);
        }
    }

    pub fn end_all(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs) {
        for name in self.0.keys().cloned().collect_vec() {
            self.release(context, gcs, &name);
        }
    }

    fn release(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs, name: &Name) {
        let Some(reservation) = self.0.remove(name) else { return };
        context.cancel(HeadTimer::ReservationTimesOut(name.clone()));
        gcs.end(context.now, &reservation.bundles);
        self.request_for_trainers(context, gcs, &reservation.call);
    }

    /// When a trainer starts or ends, Ray calls `request_resources` for the workers of them all.
    fn request_for_trainers(
        &self,
        context: &HeadContext<'_>,
        gcs: &mut Gcs,
        changed: &SliceReservation,
    ) {
        let is_a_trainer = |call: &&SliceReservation| call.caller == SliceCaller::JaxTrainer;
        if is_a_trainer(&changed) && gcs.is_up() {
            let trainers = self.0.values().map(|it| &it.call).filter(is_a_trainer);
            let bundles = trainers.flat_map(|call| vec![call.bundle.clone(); call.bundle_count()]);
            gcs.request_resources(context.cluster, bundles.collect());
        }
    }
}

impl Reservation {
    /// Asks for the first host of the next slice or, when it has them all, for all of their hosts.
    fn ask_for_more(&mut self, context: &mut HeadContext<'_>, gcs: &mut Gcs) {
        let (group, requests) = self.next_group();
        let timeout = HeadTimer::ReservationTimesOut(self.call.group.name.clone());
        context.cancel(timeout.clone());
        // `slice_placement_group` returns its last group without waiting for it.
        if group != self.call.group || self.call.caller == SliceCaller::JaxTrainer {
            context.plan(context.now + self.call.caller.timeout(), timeout);
        }
        let allocations = group.bundles(context.cluster, requests);
        self.bundles.extend(allocations.iter().map(|bundle| bundle.name.clone()));
        gcs.create(&AllocationSet { allocations, ..AllocationSet::default() });
    }

    fn next_group(&self) -> (PlacementGroup, Vec<Request>) {
        let call = &self.call;
        if call.shape.hosts() == 1 {
            return (call.group.clone(), vec![call.bundle.clone().into(); call.bundle_count()]);
        }
        if self.claimed.len() < call.slices as usize {
            return (call.head_group(self.claimed.len()), vec![call.head_request()]);
        }
        let hosts = self.claimed.iter().cartesian_product(0..call.shape.hosts());
        (call.group.clone(), hosts.map(|(slice, host)| call.host_request(slice, host)).collect())
    }
}
