package sandbox

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCutLinkEndsWatchesUntilHealed(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/watch" {
			assert.NoError(t, http.NewResponseController(w).Flush())
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	link, err := newLink(server.Listener.Addr().String())
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, link.close()) })

	watch, err := server.Client().Get(link.URL + "/watch")
	require.NoError(t, err)
	link.Cut()
	_, err = io.ReadAll(watch.Body)
	require.Error(t, err)
	require.NoError(t, watch.Body.Close())

	get := answers(server.Client(), link.URL)
	require.Error(t, get(t.Context()))
	link.Heal()
	require.NoError(t, get(t.Context()))
}

func TestRacesAndPanicsAreFoundInOutput(t *testing.T) {
	for _, output := range []string{"====\nWARNING: DATA RACE\n", "ok\npanic: nil map\n", `level=ERROR msg="Observed a panic"`} {
		require.Error(t, findFault("hub", output), output)
	}
	require.NoError(t, findFault("hub", "level=INFO msg=\"no panic: all well\"\n"))
}
