package link

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/fedset/fedset/internal/credential"
)

// renewalSpacing is the least time between renewals, whatever the clocks say.
const renewalSpacing = 30 * time.Second

// token is the bearer token of one join. A renewal changes it under a live connection.
type token struct {
	mu    sync.Mutex
	value string
	// offered is a renewal on its way through the Secret.
	offered string
	// due is the time of the next renewal, once there has been one. It is on our own clock.
	due time.Time
}

func (t *token) get() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.value
}

func (t *token) offer(value string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.offered = value
}

// accept takes the Secret's token if it is this one or its renewal.
func (t *token) accept(value string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if value == t.offered {
		issued, expires := credential.Life(value)
		t.value, t.offered, t.due = value, "", time.Now().Add(expires.Sub(issued)/10)
	}
	return value == t.value
}

// dueIn is the time left of the first tenth of the token's life. A token that
// does not tell its life is exchanged at once for one that does.
func (t *token) dueIn(now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.due.IsZero() {
		return t.due.Sub(now)
	}
	issued, expires := credential.Life(t.value)
	tenth := expires.Sub(issued) / 10
	return min(issued.Add(tenth).Sub(now), tenth)
}

func tokenRequest() *authenticationv1.TokenRequest {
	return &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{ExpirationSeconds: new(int64(credential.TokenLife.Seconds()))}}
}

// bearer sends the current token with each request.
type bearer struct {
	token *token
	next  http.RoundTripper
}

func (b bearer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Authorization", "Bearer "+b.token.get())
	return b.next.RoundTrip(req)
}

func (s *session) keepTokenFresh(ctx context.Context) error {
	for {
		if err := sleep(ctx, s.token.dueIn(time.Now())); err != nil {
			return err
		}
		if err := s.renewToken(ctx); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Cannot renew the hub token")
		}
		if err := sleep(ctx, wait.Jitter(renewalSpacing, 0.5)); err != nil {
			return err
		}
	}
}

// renewToken only writes the Secret. The connector takes the token from there, so
// the one in use is always one that a restart would find. The old one stays valid.
func (s *session) renewToken(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	secret := &corev1.Secret{}
	if err := s.local.GetClient().Get(ctx, secretKey, secret); err != nil {
		return err
	}
	if hub, err := credential.FromSecret(secret); err != nil || hub.Token != s.token.get() {
		return errors.Join(errors.New("the Secret holds another credential now"), err)
	}
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: s.self.Namespace, Name: credential.ServiceAccount}}
	request := tokenRequest()
	if err := s.GetClient().SubResource("token").Create(ctx, account, request); err != nil {
		return fmt.Errorf("asking the hub for a token: %w", err)
	}
	s.token.offer(request.Status.Token)
	secret.Data[credential.KeyToken] = []byte(request.Status.Token)
	// The resourceVersion keeps this from overwriting a join that came in between.
	if err := s.local.GetClient().Update(ctx, secret); err != nil {
		return fmt.Errorf("storing the token: %w", err)
	}
	log.FromContext(ctx).Info("Renewed the hub token", "expires", request.Status.ExpirationTimestamp)
	return nil
}
