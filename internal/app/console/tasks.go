package console

import (
	"context"
	"slices"
	"time"

	"magpie/internal/feature"
	"magpie/scheduler"
	"magpie/store"
)

type task struct {
	ID          string     `json:"id"`
	Scope       store.ID   `json:"scope"`
	Person      store.ID   `json:"person"`
	Chat        string     `json:"chat"`
	Mode        store.Mode `json:"mode"`
	Text        string     `json:"text"`
	Next        time.Time  `json:"next"`
	Zone        string     `json:"zone"`
	Every       int64      `json:"every_seconds,omitempty"`
	Cron        string     `json:"cron,omitempty"`
	Paused      bool       `json:"paused"`
	Description string     `json:"description"`
}

func (c *call) tasks() (any, error) {
	scopes := []store.ID{c.scope.Scope()}
	if c.viewer.role == operator && c.query("scope") == "" {
		people, err := c.Router.People(c.ctx)
		if err != nil {
			return nil, err
		}
		for _, person := range people {
			scopes = append(scopes, person.ID)
		}
	}
	var all []task
	listed := map[string]bool{} // a group's job is its creator's too
	for _, scope := range scopes {
		jobs, err := c.Router.Scheduler.List(c.ctx, store.Origin{Person: scope})
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			if listed[job.ID] {
				continue
			}
			listed[job.ID] = true
			all = append(all, task{
				ID: job.ID, Scope: scope, Person: job.Origin.Person, Chat: job.Origin.Address.Key(), Mode: job.Mode, Text: job.Text,
				Next: job.Next, Zone: job.Zone, Every: int64(job.Every.Seconds()), Cron: job.Cron, Paused: job.Paused,
				Description: scheduler.Describe(c.viewer.Lang, job),
			})
		}
	}
	slices.SortStableFunc(all, func(a, b task) int { return a.Next.Compare(b.Next) })
	return pageOf(c, all, nil)
}

func (c *call) changeTask() (any, error) {
	jobs, action := c.Router.Scheduler, c.r.PathValue("action")
	change := map[string]func(context.Context, store.Origin, bool, string) (store.Job, store.Effects, error){
		"pause": jobs.Pause, "resume": jobs.Resume, "run": jobs.RunNow, "cancel": jobs.Cancel,
	}[action]
	if change == nil {
		return nil, badRequest("there is no such action", "use pause, resume, run or cancel")
	}
	if action != "cancel" && c.isOff(feature.Schedules) {
		return nil, c.switchedOff()
	}
	_, effects, err := change(c.ctx, c.scope, c.viewer.role == operator, c.r.PathValue("task"))
	return c.commit(effects, refused(err))
}
