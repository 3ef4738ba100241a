package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
)

// brokerSettings is what we use of the broker's running configuration.
type brokerSettings struct {
	cluster        string
	topicPolicies  bool
	ttlExempt      []string
	defaults       level
	maxMessageSize int
}

// Cluster implements pulsar.Admin.
func (c *Client) Cluster(ctx context.Context) (string, error) {
	settings, err := c.brokerSettings(ctx)
	return settings.cluster, err
}

func (c *Client) brokerSettings(ctx context.Context) (brokerSettings, error) {
	return c.settings.get("", func() (brokerSettings, error) {
		// The broker prints every value as a string.
		var config struct {
			ClusterName                 string
			AdditionalSystemCursorNames string
			SystemTopicEnabled          bool `json:",string"`
			TopicLevelPoliciesEnabled   bool `json:",string"`

			MaxMessageSize   int     `json:",string"`
			OffloadDriver    string  `json:"managedLedgerOffloadDriver"`
			TTL              int64   `json:"ttlDurationDefaultInSeconds,string"`
			ExpiryMinutes    int64   `json:"subscriptionExpirationTimeMinutes,string"`
			RetentionMinutes int64   `json:"defaultRetentionTimeInMinutes,string"`
			RetentionMB      int64   `json:"defaultRetentionSizeInMB,string"`
			QuotaGB          float64 `json:"backlogQuotaDefaultLimitGB,string"`
			QuotaBytes       int64   `json:"backlogQuotaDefaultLimitBytes,string"`
			QuotaSeconds     int64   `json:"backlogQuotaDefaultLimitSecond,string"`
			QuotaPolicy      string  `json:"backlogQuotaDefaultRetentionPolicy"`
			OffloadBytes     *int64  `json:"managedLedgerOffloadAutoTriggerSizeThresholdBytes,string"`
			OffloadSeconds   *int64  `json:"managedLedgerOffloadThresholdInSeconds,string"`
		}
		if err := c.get(ctx, "brokers/configuration/runtime", &config); err != nil {
			return brokerSettings{}, fmt.Errorf("read the broker's configuration: %w", err)
		}
		if config.ClusterName == "" {
			return brokerSettings{}, errors.New("the broker's configuration names no cluster: " + checkURL)
		}
		if config.QuotaGB > 0 {
			config.QuotaBytes = int64(config.QuotaGB * (1 << 30))
		}
		limit := &quota{config.QuotaBytes, config.QuotaSeconds, config.QuotaPolicy}
		return brokerSettings{
			cluster:        config.ClusterName,
			topicPolicies:  config.SystemTopicEnabled && config.TopicLevelPoliciesEnabled,
			ttlExempt:      splitJavaSet(config.AdditionalSystemCursorNames),
			maxMessageSize: config.MaxMessageSize,
			defaults: level{
				TTL:       &config.TTL,
				Expiry:    &config.ExpiryMinutes,
				Retention: &retention{config.RetentionMinutes, config.RetentionMB},
				Quotas:    quotas{limit, limit},
				Offload:   offloading{config.OffloadBytes, config.OffloadSeconds, config.OffloadDriver},
			},
		}, nil
	})
}

// splitJavaSet reads "[a, b]".
func splitJavaSet(text string) []string {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	if text == "" {
		return nil
	}
	return strings.Split(text, ", ")
}
