// reaper is a small operator with a time-out of its own. When a Reservation has lasted for its
// minutes, reaper deletes the pod that it names.
package main

import (
	"context"
	"log"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

type reaper struct{ client.Client }

func (r reaper) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	reservation := newReservation()
	if err := r.Get(ctx, request.NamespacedName, reservation); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	minutes, _, _ := unstructured.NestedInt64(reservation.Object, "spec", "minutes")
	end := reservation.GetCreationTimestamp().Add(time.Duration(minutes) * time.Minute)
	if left := time.Until(end); left > 0 {
		return ctrl.Result{RequeueAfter: left}, nil
	}
	name, _, _ := unstructured.NestedString(reservation.Object, "spec", "pod")
	pod := &corev1.Pod{ObjectMeta: ctrl.ObjectMeta{Namespace: request.Namespace, Name: name}}
	return ctrl.Result{}, client.IgnoreNotFound(r.Delete(ctx, pod))
}

// validate refuses a Reservation of more than a day.
func validate(_ context.Context, request admission.Request) admission.Response {
	reservation := newReservation()
	if err := reservation.UnmarshalJSON(request.Object.Raw); err != nil {
		return admission.Denied(err.Error())
	}
	if minutes, _, _ := unstructured.NestedInt64(reservation.Object, "spec", "minutes"); minutes > 24*60 {
		return admission.Denied("a reservation lasts for a day at most")
	}
	return admission.Allowed("")
}

func newReservation() *unstructured.Unstructured {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Reservation"}}
}

func main() {
	ctrl.SetLogger(zap.New())
	manager, err := ctrl.NewManager(ctrl.GetConfigOrDie(), ctrl.Options{LeaderElection: true, LeaderElectionID: "reaper"})
	if err != nil {
		log.Fatal(err)
	}
	manager.GetWebhookServer().Register("/validate", &admission.Webhook{Handler: admission.HandlerFunc(validate)})
	if err := ctrl.NewControllerManagedBy(manager).For(newReservation()).Complete(reaper{manager.GetClient()}); err != nil {
		log.Fatal(err)
	}
	if err := manager.Start(ctrl.SetupSignalHandler()); err != nil {
		log.Fatal(err)
	}
}
