// What the console's routes and the schema registry answer.

export interface View { main: HTMLElement; parameters: URLSearchParams; signal: AbortSignal }
export interface Page<T> { rows: T[]; first: number; total: number }

export interface Broker { id: number; addresses: string[]; rack: string; state: string; role: string; leaders: number; replicas: number }
export interface Partition { topic: string; partition: number; leader: number | null; replicas: number[]; isr: number[] }
export interface Move { topic: string; partition: number; from: number[]; to: number[]; copied_bytes: number; total_bytes: number }
export interface Cluster {
  id: string; has_leader: boolean; topics: number; partitions: number; brokers: Broker[]
  offline: Page<Partition>; under_replicated: Page<Partition>; moves: Page<Move>
}

export interface TopicRow {
  name: string; partitions: number; replicas: number; offline: number; under_replicated: number
  records: number | null; last_minute: number | null; bytes: number | null
}
export interface PartitionOffsets extends Omit<Partition, 'topic'> { start_offset: number | null; end_offset: number | null }
export interface Config { name: string; value: string | null; source: string }
export interface Topic extends TopicRow { offsets: PartitionOffsets[]; configs: Config[] | null }
export interface Throughput { start_ms: number; step_ms: number; counts: number[] }

export interface Part { text: string; form: string; schema_id?: number; bytes: number; cut?: boolean; problem?: string }
export interface LogRecord {
  partition: number; offset: number; time_ms: number; key: Part | null; value: Part | null
  headers: { key: string; value: Part | null }[]; more_headers: number
}
export interface Found { records: LogRecord[]; scanned: number; left: object; ends: object; offline: number }

export interface GroupTotals { name: string; type: string; state: string; lag: number | null; time_lag_ms: number | null }
export interface GroupRow extends GroupTotals { members: number; error?: string }
export interface Member { id: string; instance_id: string | null; client_id: string; host: string; assignment: Record<string, number[]> }
export interface PartitionLag {
  topic: string; partition: number; committed_offset: number | null; end_offset: number | null
  lag: number | null; time_lag_ms: number | null; member: string | null
}
export interface Group extends GroupTotals { assignor: string; coordinator: number; members: Member[]; partitions: PartitionLag[] }

export interface Schema {
  subject: string; version: number; id: number; schema: string; schemaType?: string
  references?: { name: string; subject: string; version: number }[]
}

export interface Worker {
  broker: number; state: string; read: number; written: number; late: number; bad: number; partitions: number; lag: number
  watermarkMs?: number; memoryBytes: number; restarts: number; error?: string; errorMs?: number; lastBad?: string
}
export interface Job {
  job: { name: string; sql?: string; reads: string[]; writes: string; mode: string; origin: { principal: string; createdMs: number } }
  workers: Worker[] | null; silent?: number[]; total: Worker; group: string
}
export interface Result {
  statement: number; columns: { name: string; type: string; numeric: boolean }[] | null; rows: (string | null)[][] | null
  partial: boolean; plan: string; notes: string[] | null
}
export interface QueryLine { result?: Result; ended?: boolean; error?: string }
