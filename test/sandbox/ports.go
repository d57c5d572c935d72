package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// These ports lie below the range from which Linux and macOS pick, so no outgoing connection takes one.
const firstPort, lastPort = 20000, 29999

func loopback(port int) string {
	return net.JoinHostPort("127.0.0.1", strconv.Itoa(port))
}

// ReserveAddress returns a loopback address that is free to listen on until the sandbox stops.
func (s *Sandbox) ReserveAddress() (string, error) {
	port, err := s.reservePort()
	return loopback(port), err
}

// reservePort returns a TCP port that is this sandbox's until it stops, even while nothing listens on it.
// The UDP port of the same number is the lock: other sandboxes respect it, and it goes with this process.
func (s *Sandbox) reservePort() (int, error) {
	var last error
	for range 200 {
		port := firstPort + rand.IntN(lastPort-firstPort+1)
		lock, err := net.ListenPacket("udp4", loopback(port))
		if err != nil {
			last = err
			continue
		}
		probe, err := net.Listen("tcp4", loopback(port))
		if err != nil {
			last = errors.Join(err, lock.Close())
			continue
		}
		return port, errors.Join(probe.Close(), s.onStop(lock.Close))
	}
	return 0, fmt.Errorf("no free port from %d to %d: %w", firstPort, lastPort, last)
}
