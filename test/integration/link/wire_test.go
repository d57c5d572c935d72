package link_test

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
)

// proxy is the way to the hub. Unlike a sandbox.Link it can also swallow traffic,
// and a connection that it has swallowed stays silent for good, as behind a NAT that forgot it.
type proxy struct {
	URL      string
	listener net.Listener

	mu    sync.Mutex
	state wireState
	open  map[net.Conn]*atomic.Bool // true once swallowed
}

type wireState int

const (
	whole wireState = iota
	cut
	swallowing
)

func newProxy(ctx context.Context, target string) (*proxy, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{URL: "https://" + listener.Addr().String(), listener: listener, open: map[net.Conn]*atomic.Bool{}}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go p.forward(ctx, conn, target)
		}
	}()
	return p, nil
}

func (p *proxy) Cut()       { p.set(cut) }
func (p *proxy) Blackhole() { p.set(swallowing) }
func (p *proxy) Heal()      { p.set(whole) }

func (p *proxy) set(state wireState) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.state = state
	for conn := range p.open {
		p.afflict(conn)
	}
}

func (p *proxy) afflict(conn net.Conn) {
	switch p.state {
	case cut:
		_ = conn.Close()
		delete(p.open, conn)
	case swallowing:
		p.open[conn].Store(true)
	}
}

// forward has no errors to report: the agent sees each as a closed connection.
func (p *proxy) forward(ctx context.Context, down net.Conn, target string) {
	defer func() { _ = down.Close() }()
	swallowed := &atomic.Bool{}
	p.mu.Lock()
	p.open[down] = swallowed
	p.afflict(down)
	p.mu.Unlock()
	up, err := new(net.Dialer).DialContext(ctx, "tcp4", target)
	if err != nil {
		return
	}
	defer func() { _ = up.Close() }()
	go func() {
		_, _ = io.Copy(valve{down, swallowed}, up)
		if !swallowed.Load() {
			_ = down.Close()
		}
	}()
	_, _ = io.Copy(valve{up, swallowed}, down)
}

type valve struct {
	to        io.Writer
	swallowed *atomic.Bool
}

func (v valve) Write(data []byte) (int, error) {
	if v.swallowed.Load() {
		return len(data), nil
	}
	return v.to.Write(data)
}
