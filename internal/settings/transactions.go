package settings

import "time"

// Transactions holds the broker settings of the transaction coordinator.
type Transactions struct {
	TransactionMaxTimeout              time.Duration
	TransactionTimeoutCheckInterval    time.Duration
	TransactionalIDExpiration          time.Duration
	TransactionalIDExpiryCheckInterval time.Duration

	TransactionTopicPartitions        int32
	TransactionTopicSegmentBytes      int32
	TransactionTopicMinInSync         int32
	TransactionTopicReplicationFactor int16
}

var transactionSettings = []typedSetting{
	{definition{"transaction.abort.timed.out.transaction.cleanup.interval.ms", typeInt, "10000", atLeast(1), "How often transactions that have timed out are looked for."},
		atStart, func(b *Broker, v value) { b.TransactionTimeoutCheckInterval = v.millis() }},
	{definition{"transaction.max.timeout.ms", typeInt, "900000", atLeast(1), "The longest transaction timeout that a producer may ask for."},
		atStart, func(b *Broker, v value) { b.TransactionMaxTimeout = v.millis() }},
	{definition{"transaction.remove.expired.transaction.cleanup.interval.ms", typeInt, "3600000", atLeast(1), "How often expired transactional ids are looked for."},
		atStart, func(b *Broker, v value) { b.TransactionalIDExpiryCheckInterval = v.millis() }},
	{definition{"transaction.state.log.min.isr", typeInt, "2", atLeast(1), "The min.insync.replicas that __transaction_state is created with."},
		atStart, func(b *Broker, v value) { b.TransactionTopicMinInSync = v.int32() }},
	{definition{"transaction.state.log.num.partitions", typeInt, "50", atLeast(1), "The partitions that __transaction_state is created with."},
		atStart, func(b *Broker, v value) { b.TransactionTopicPartitions = v.int32() }},
	{definition{"transaction.state.log.replication.factor", typeShort, "3", atLeast(1), "The most replicas that __transaction_state gets."},
		atStart, func(b *Broker, v value) { b.TransactionTopicReplicationFactor = int16(v.int64()) }},
	{definition{"transaction.state.log.segment.bytes", typeInt, "104857600", atLeast(1), "The segment size that __transaction_state is created with."},
		atStart, func(b *Broker, v value) { b.TransactionTopicSegmentBytes = v.int32() }},
	{definition{"transactional.id.expiration.ms", typeInt, "604800000", atLeast(1), "How long a transactional id outlives its last transaction."},
		atStart, func(b *Broker, v value) { b.TransactionalIDExpiration = v.millis() }},
}
