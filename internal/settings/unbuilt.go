package settings

import (
	"fmt"
	"regexp"
)

// unbuilt lists the choices that this version cannot honour. They are refused, because to ignore one would
// write tables, or open connections, that are not what the operator asked for. Building one removes its line.
var unbuilt = []refusal{
	refuse(`topicOwnership`, `local`, "one sidecar per broker", "use all, and run a single daemon"),
	refuse(`auth(Plugin|Param).*|(broker)?ClientAuthentication.*`, `.+`, "authentication to Pulsar", "remove this key and use a listener that needs none"),
	refuse(`tls.*(Path|Password)|brokerClientTrustCertsFilePath`, `.+`, "TLS to Pulsar", "remove this key and use a plain listener"),
	refuse(`tls.*|use(KeyStore)?Tls|brokerClientTlsEnabled`, trueWords, "TLS to Pulsar", "remove this key and use a plain listener"),
	refuse(`pulsar(Web)?ServiceUrl`, `(pulsar\+ssl|https):.*`, "TLS to Pulsar", "use the broker's plain listener"),
}

// idleKeys are accepted, so that an existing file loads, although the work that they govern is not done yet.
var idleKeys = []string{"delta.compactThresholdSize", "dataManagedByPulsar", "deleteGracePeriod"}

type refusal struct {
	key, value *regexp.Regexp
	err        error
}

func refuse(key, value, what, remedy string) refusal {
	return refusal{whole(key), whole(value), fmt.Errorf("%s is not supported yet; %s", what, remedy)}
}

// whole compiles an expression that must match all of a text, in any letter case.
func whole(expression string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(?:` + expression + `)$`)
}

// refusalOf returns why this version cannot honour name=text, or nil if it can.
func refusalOf(name, text string) error {
	for _, r := range unbuilt {
		if r.key.MatchString(name) && r.value.MatchString(text) {
			return r.err
		}
	}
	return nil
}
