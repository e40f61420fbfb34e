export interface Message {
  key: string;
  /** UTF-8 text. */
  value: string | Buffer;
  headers?: Record<string, string>;
}

type Headers = Record<string, Buffer | string | (Buffer | string)[] | undefined>;

/** A message of any kind that Kafka allows. */
export interface UserMessage {
  key: string | Buffer | null;
  value: string | Buffer | null;
  headers?: Headers;
  /** Unix milliseconds, in decimal. Default: the time of publishing. */
  timestamp?: string;
}

/** Why a topic will never take a message: its size, its timestamp, or something else such as a missing key. */
export type Refusal = 'too_large' | 'timestamp' | 'invalid';

/** Returns the messages to publish in place of a refused one. */
export type OnRefusal<T> = (message: T, refusal: Refusal) => T[];

/** Topics that other programs read or write. They exist only on Kafka. */
export interface UserTopics {
  /** Creates the topic if it is missing. An existing topic keeps its settings. */
  create(topic: string, settings: { compacted: boolean }): Promise<void>;
  publish(topic: string, messages: UserMessage[]): Promise<void>;
  /** Like `publish`, but a message that the topic refuses goes to `onRefusal`, and neither holds up nor repeats the others. */
  publishEach<T extends UserMessage>(topic: string, messages: T[], onRefusal: OnRefusal<T>): Promise<void>;
  /** The given topics that acknowledge a message while only one broker has it. */
  weakAmong(topics: string[]): Promise<string[]>;
}

export interface Delivery {
  /** The message's position in the topic. It is the same for every consumer group and every redelivery. */
  position: string;
  value: Buffer | null;
  key?: Buffer | null;
  headers?: Headers;
  /** The header with this ASCII name, as text. That costs less than all of them. */
  header(name: string): string | undefined;
  timestamp?: string;
  /** Why a batch of messages could not be unpacked. This delivery then stands for all of them, and `value` is the packed batch. */
  unreadable?: string;
}

/** The offsets of a partition from `from` up to, and without, `to`. */
export interface OffsetRange {
  partition: number;
  from: number;
  to: number;
}

export interface Batch {
  topic: string;
  /**
   * Absent if the topics have no offsets. It begins where the partition's previous batch ended, and so also covers offsets without a
   * delivery: transaction markers, aborted messages, and messages that were compacted away. A batch may have only such offsets.
   */
  range?: OffsetRange;
  deliveries: Delivery[];
  /**
   * Marks the batch as read. Commit a topic's batches in the order in which they were delivered; the calls may overlap. It never
   * rejects: a batch whose commit fails is delivered again.
   */
  commit: () => Promise<void>;
}

/** Messages that were deleted before a group had read them. */
export interface Loss extends OffsetRange {
  topic: string;
}

/** A topic without offsets has the one partition 0. */
export interface TopicPartition {
  topic: string;
  partition: number;
}

/** The next offset that a group will read. */
export interface Commit extends TopicPartition {
  committed: number;
}

export interface Subscriber {
  /**
   * Nothing more is fetched from the partition until this resolves. Other topics wait for it only for a few seconds. If it
   * rejects, uncommitted messages are delivered again.
   */
  onBatch(batch: Batch): Promise<void>;
  /** The group moves past a loss only once this has resolved. */
  onLoss(loss: Loss): Promise<void>;
}

export interface Consumer {
  stop(): Promise<void>;
}

export type PeekHandler = (topic: string, values: (Buffer | null)[]) => void;

/** Where the topics ended at one moment. The keys mean something only to the implementation that returned them. */
export type EndOffsets = Record<string, number>;

/** Durable topics with consumer groups. Delivery is at least once. */
export interface Topics {
  /** Creates the topics that are missing, and retains their messages for these consumer groups. */
  ensure(topics: string[], groups: string[]): Promise<void>;
  /** Resolves once every message is durable. After a rejection, any of them may have been published. */
  publish(topic: string, messages: Message[]): Promise<void>;
  /** Delivers every message that the group has not committed, until it is stopped. It recovers from every failure by itself. */
  consume(group: string, topics: string[], subscriber: Subscriber): Consumer;
  /**
   * Passes to `onValues` every message that was published before the call, and that the group has still not committed when the
   * call ends. It commits nothing.
   */
  peek(group: string, topics: string[], onValues: PeekHandler): Promise<void>;
  /** Gives each message for which `change` returns a text that value. Kafka cannot do this. */
  rewrite?(topic: string, change: (value: string) => string | undefined): Promise<void>;
  /** The longest that any of these topics keeps a message, in seconds. The embedded topics keep only what is unread. */
  retention?(topics: string[]): Promise<number>;
  endOffsets(topics: string[]): Promise<EndOffsets>;
  /** For each topic, the number of messages that the group has not committed. With `upTo`, only earlier messages count. */
  lag(group: string, topics: string[], upTo?: EndOffsets): Promise<Record<string, number>>;
  /** The partitions in which the group has not committed a message that was published before the Unix second `time`. */
  unreadSince(group: string, topics: string[], time: number): Promise<TopicPartition[]>;
  /**
   * The group's committed offset in each partition of the topics that exist, or 0 where it has none. The list is empty if the
   * topics have no offsets. It is cheap enough to call every few seconds.
   */
  commits(group: string, topics: string[]): Promise<Commit[]>;
  /**
   * The label of each of these topics that exists, or '' if it has none. A label is deleted with its topic, so it tells a topic
   * from an earlier one of the same name. Kafka keeps labels as the commits of `group`, and expires them like any other.
   */
  readLabels(group: string, topics: string[]): Promise<Map<string, string>>;
  writeLabels(group: string, labels: Map<string, string>): Promise<void>;
  close(): Promise<void>;
}

/** The largest message that may be published. Kafka's default limit is 1 MiB for a whole batch. */
export const MAX_MESSAGE_BYTES = 900_000;
