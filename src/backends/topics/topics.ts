export interface Message {
  key: string;
  value: string;
}

type Headers = Record<string, Buffer | string | (Buffer | string)[] | undefined>;

/** A message of any kind that Kafka allows. */
export interface UserMessage {
  key: string | Buffer | null;
  value: string | Buffer | null;
  headers?: Headers;
}

/** Topics that are there for other programs, and so only on Kafka. */
export interface UserTopics {
  /** One that exists is used as it is. */
  create(topic: string, settings: { compacted: boolean }): Promise<void>;
  publish(topic: string, messages: UserMessage[]): Promise<void>;
}

export interface Delivery {
  /** Its place in the topic: the same for every group, and every time that it is delivered. */
  position: string;
  value: Buffer | null;
  key?: Buffer | null;
  headers?: Headers;
}

export interface Batch {
  topic: string;
  deliveries: Delivery[];
  /**
   * Marks the batch as read. Call it for a topic's batches in the order in which they came; the calls may overlap. Never rejects: a batch whose
   * commit fails is delivered again.
   */
  commit: () => Promise<void>;
}

/** Messages that were deleted before a group had read them. */
export interface Loss {
  topic: string;
  partition: number;
  from: number;
  /** The first offset that is still there. */
  to: number;
}

export interface Subscriber {
  /** No more is fetched for the partition until this resolves. If it rejects, what is uncommitted comes again. */
  onBatch(batch: Batch): Promise<void>;
  /** The group moves past a loss only once this has resolved. */
  onLoss(loss: Loss): Promise<void>;
}

export interface Consumer {
  stop(): Promise<void>;
}

export type Peek = (topic: string, values: (Buffer | null)[]) => void;

/** Where the topics ended at some moment. Only the implementation that made it can read it. */
export type Mark = Record<string, number>;

/** Durable topics with consumer groups. Delivery is at least once. */
export interface Topics {
  /** Creates the topics that are missing, and keeps what they receive for these groups. */
  ensure(topics: string[], groups: string[]): Promise<void>;
  /** Resolves once every message is durable. After a rejection, any of them may have been published. */
  publish(topic: string, messages: Message[]): Promise<void>;
  /** Delivers all that the group has not committed, and recovers from every failure by itself, until it is stopped. */
  consume(group: string, topics: string[], subscriber: Subscriber): Consumer;
  /** Shows every message that was published before the call, and that the group has not committed by its end. Commits nothing. */
  peek(group: string, topics: string[], peek: Peek): Promise<void>;
  mark(topics: string[]): Promise<Mark>;
  /** For each topic, the number of messages that the group has not committed: before `mark`, or in all. */
  lag(group: string, topics: string[], mark?: Mark): Promise<Record<string, number>>;
  close(): Promise<void>;
}

/** The largest message that may be published. Kafka's default limit is 1 MiB for a whole batch. */
export const MAX_MESSAGE_BYTES = 900_000;
