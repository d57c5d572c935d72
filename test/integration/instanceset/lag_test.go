package instanceset_test

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"time"
)

// laggingInstances delays the agent's watch of Instances, so that every test
// also shows that a stale cache doubles no creation and spends no budget twice.
type laggingInstances struct{ next http.RoundTripper }

func (l laggingInstances) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := l.next.RoundTrip(req)
	if err == nil && strings.HasSuffix(req.URL.Path, "/instances") && req.URL.Query().Has("watch") {
		resp.Body = struct {
			io.Reader
			io.Closer
		}{bufio.NewReaderSize(lateReader{resp.Body}, 4<<20), resp.Body}
	}
	return resp, err
}

type lateReader struct{ io.Reader }

func (r lateReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	time.Sleep(200 * time.Millisecond)
	return n, err
}
