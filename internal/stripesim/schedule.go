package stripesim

// schedule is a subscription schedule. Its phases are left out.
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
	Customer             expandable `json:"customer"`
	Livemode             bool       `json:"livemode"`
	ReleasedSubscription *string    `json:"released_subscription"`
	Status               string     `json:"status"`
	Subscription         expandable `json:"subscription"`
}

func (s *schedule) wire(e expansion) object {
	w := wireSchedule{
		wireHeader: s.header(kindSchedule),
		Customer:   link(s.subscription.customer, e, "customer"),
		Livemode:   s.live,
		Status:     s.status,
	}
	if s.status == statusReleased {
		w.ReleasedSubscription = new(s.subscription.id)
	} else {
		w.Subscription = link(s.subscription, e, "subscription")
	}
	return w
}
