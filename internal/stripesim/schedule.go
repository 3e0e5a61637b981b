package stripesim

import "cmp"

// schedule is a subscription schedule with one phase, which lasts until the
// subscription's cancel_at, or else for its current period.
type schedule struct {
	record
	status       string
	subscription *subscription
}

const statusReleased = "released"

func (a *account) addSchedule(sub *subscription) {
	sub.schedule = &schedule{record: a.newRecord("sub_sched", sub.Schedule, sub.Created), status: statusActive, subscription: sub}
	sub.Scheduled, sub.Schedule = true, sub.schedule.id
	a.schedules.insert(sub.schedule)
}

// updateEnd applies a change to when a subscription ends, which is also a change to its schedule.
func (a *account) updateEnd(sub *subscription, change func()) {
	if sub.schedule == nil {
		a.update(sub, a.clock(), change)
		return
	}
	before := sub.schedule.wire(nil)
	a.update(sub, a.clock(), change)
	emit(a, "subscription_schedule.updated", sub.schedule, a.clock(), before)
}

func (a *account) releaseSchedule(c *call) action {
	preserveCancelDate := c.flag("preserve_cancel_date")
	return a.schedules.with(c, func(s *schedule) *Error {
		if s.status != statusActive {
			return invalid("", "", "You cannot release a subscription schedule that is currently in the `%s` status.", s.status)
		}
		s.status = statusReleased
		sub := s.subscription
		a.update(sub, a.clock(), func() {
			sub.schedule, sub.Scheduled, sub.Schedule = nil, false, ""
			if !preserveCancelDate && !sub.CancelAt.IsZero() {
				sub.resume()
			}
		})
		return nil
	})
}

type wireSchedule struct {
	wireHeader
	Customer             expandable  `json:"customer"`
	EndBehavior          string      `json:"end_behavior"`
	Livemode             bool        `json:"livemode"`
	Phases               []wirePhase `json:"phases"`
	ReleasedSubscription *string     `json:"released_subscription"`
	Status               string      `json:"status"`
	Subscription         expandable  `json:"subscription"`
}

type wirePhase struct {
	EndDate   int64 `json:"end_date"`
	StartDate int64 `json:"start_date"`
}

func (s *schedule) wire(e expansion) object {
	sub := s.subscription
	w := wireSchedule{
		wireHeader:  s.header(kindSchedule),
		Customer:    link(sub.customer, e, "customer"),
		EndBehavior: "release",
		Livemode:    s.live,
		Phases:      []wirePhase{{EndDate: cmp.Or(sub.CancelAt, sub.PeriodEnd).Unix(), StartDate: s.created}},
		Status:      s.status,
	}
	if !sub.CancelAt.IsZero() {
		w.EndBehavior = "cancel"
	}
	if s.status == statusReleased {
		w.ReleasedSubscription = new(sub.id)
	} else {
		w.Subscription = link(sub, e, "subscription")
	}
	return w
}
