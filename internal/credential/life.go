package credential

import (
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"
)

// Life reads a JWT's claims, or returns zero times. Only the hub needs to verify them.
func Life(jwt string) (issued, expires time.Time) {
	parts := strings.Split(jwt, ".")
	if len(parts) != 3 {
		return issued, expires
	}
	var claims struct {
		Issued  int64 `json:"iat"`
		Expires int64 `json:"exp"`
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Issued == 0 || claims.Expires == 0 {
		return issued, expires
	}
	return time.Unix(claims.Issued, 0), time.Unix(claims.Expires, 0)
}
