package sandbox

import (
	"io"
	"net"
	"sync"
)

// Link is a member's way to the hub: a TCP proxy that can be cut.
type Link struct {
	// URL is the hub's address as the member reaches it.
	URL string

	target   string
	listener net.Listener
	running  sync.WaitGroup

	mu   sync.Mutex
	cut  bool
	open map[net.Conn]struct{}
}

func newLink(target string) (*Link, error) {
	listener, err := net.Listen("tcp4", loopback(0))
	if err != nil {
		return nil, err
	}
	l := &Link{URL: "https://" + listener.Addr().String(), target: target, listener: listener, open: map[net.Conn]struct{}{}}
	l.running.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			l.running.Go(func() { l.forward(conn) })
		}
	})
	return l, nil
}

// Cut drops the open connections, and every new one until Heal.
func (l *Link) Cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = true
	for conn := range l.open {
		_ = conn.Close()
	}
}

// Heal lets new connections through.
func (l *Link) Heal() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cut = false
}

func (l *Link) close() error {
	err := l.listener.Close()
	l.Cut()
	l.running.Wait()
	return err
}

// forward has no errors to report: each one closes the connection, which is how the client learns of it.
func (l *Link) forward(down net.Conn) {
	defer l.drop(down)
	if !l.track(down) {
		return
	}
	up, err := net.Dial("tcp4", l.target)
	if err != nil {
		return
	}
	defer l.drop(up)
	l.running.Go(func() {
		defer l.drop(up)
		_, _ = io.Copy(up, down)
	})
	_, _ = io.Copy(down, up)
}

func (l *Link) track(conn net.Conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[conn] = struct{}{}
	return !l.cut
}

func (l *Link) drop(conn net.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, conn)
	_ = conn.Close()
}
