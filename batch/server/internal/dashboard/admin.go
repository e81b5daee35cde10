package dashboard

import (
	"example.com/sheaf/batch"
)

func showAdmin(c *call) (err error) {
	var view struct {
		Users    []batch.User
		Projects []batch.Project
		Queue    batch.Queue
	}
	view.Users, err = c.App.Users(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	view.Projects, err = c.App.Projects(c.Context(), c.Caller)
	if err != nil {
		return err
	}
	view.Queue, err = c.App.Queue(c.Context())
	return c.show(err, "admin", "Administration", view)
}

func setQueue(c *call) error {
	change := batch.QueueChange{Drained: new(c.flag("drained")), Reason: c.text("reason")}
	queue, err := c.App.SetQueue(c.Context(), c.Caller, change)
	if err != nil {
		return err
	}
	if queue.Drained {
		return c.redirect("/ui/admin", "The queue is drained.")
	}
	return c.redirect("/ui/admin", "The queue takes new batches again.")
}
