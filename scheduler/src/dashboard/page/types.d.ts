// The replies of the routes under `dashboard/`.

/** Microseconds since the Unix epoch, on Redis's clock. */
type Time = number;
/** A count for each second, oldest first; null where it is not known. */
type Series = (number | null)[];
type Tone = "plain" | "good" | "warn" | "bad" | "held";

interface Page<T> {
  number: number;
  items: T[];
  more: boolean;
}

interface View {
  now: Time;
  time_zone: string;
  namespace: string;
  fleet: Fleet;
  jobs: Page<Job>;
  domains: Page<Domain>;
  domain: Domain | null;
  keys: Page<Key>;
  failures: Failure[];
  standing: { at: Time; streams: Listing<Stream>; schedules: Listing<Schedule> } | null;
}

interface Fleet {
  workers: number;
  schedulers: number;
  capacity: number;
  tickets: number;
  unfinished_jobs: number;
  backlog: number;
  unserved: number;
  paused_sites: number;
  obstacles: string[];
  data_lost_at: Time | null;
  plot: { requests: Series; troubles: Series };
}

interface Job {
  id: string;
  name: string | null;
  state: "running" | "paused" | "done" | "cancelled";
  priority: number;
  created: Time;
  ended: Time | null;
  counts: Record<
    "accepted" | "settled" | "fetched" | "unchanged" | "cached" | "skipped" | "failed" | "bytes",
    number
  >;
  time_left: string | null;
  notes: string[];
}

interface JobView extends Job {
  key: string | null;
  retries: number;
  has_credentials: boolean;
  options: JobOption[];
  problems: JobProblem[];
  is_stored: boolean;
}

interface JobOption {
  name: string;
  value: string;
}

/** The URLs that failed or were skipped for one reason, and the first of them. */
interface JobProblem {
  outcome: "failed" | "skipped";
  reason: string;
  status: number | null;
  count: number;
  url: string;
  detail: string;
}

interface Listing<T> {
  items: T[];
  more: boolean;
  problem: string | null;
}

interface Stream {
  name: string;
  queue: string;
  state: { waiting: number; consumers: number } | null;
}

interface Schedule {
  name: string;
  cron: string;
  timezone: string;
  next: string;
  last: { job: string; at: Time; state: Job["state"] | null; failed: number } | null;
}

interface Shard {
  number: number;
  health: "up" | "down" | "recovering" | "full";
}

interface Lookup {
  name: string;
  warning: string | null;
}

interface Domain {
  name: string;
  budget: Record<"rate" | "burst" | "concurrency", number>;
  set: Record<"rate" | "burst" | "concurrency", number | null>;
  waiting: number;
  open: number;
  paused: boolean;
  refusing: boolean;
  blocked: string | null;
  notes: string[];
  plot: { requests: Series; budget: number[]; pauses: Band[] };
}

/** A pause, in seconds from the plot's left edge. */
interface Band {
  from: number;
  to: number;
  by_operator: boolean;
}

interface Key {
  name: string;
  tier: string;
  flagged: Time | null;
  jobs: number;
  usage: { limit: number; remaining: number } | null;
}

interface Failure {
  at: Time;
  job: string;
  reason: string;
  url: string;
  detail: string;
  trace_id: string | null;
  trace_url: string | null;
}

/** Which parts of the fleet the page asks for. */
interface Choice {
  jobs_page: number;
  domains_page: number;
  ordered: boolean;
  domain: string | null;
}
