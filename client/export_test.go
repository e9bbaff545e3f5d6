package client

// Unread returns how much s holds, and whether it has stopped taking more.
func (s *Subscription) Unread() (bytes int, paused bool) {
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	return s.unreadBytes, s.paused
}
