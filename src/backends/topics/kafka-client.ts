import type { ICustomPartitioner, Kafka, SASLOptions } from 'kafkajs';
import { causeChain, describe, Failure, isBug, type FailureCode } from '../../core/failure.js';
import type { Log } from '../../core/log.js';
import { loadTls } from '../../core/tls.js';
import type { KafkaOptions } from './kafka-options.js';
import { murmur2 } from './kafka-records.js';
import { kafkajs } from './kafkajs.js';

/** Chooses the same partitions as the default partitioners of kafkajs and of the Java client. */
export const createPartitioner: ICustomPartitioner = () => {
  const roundRobin = kafkajs.Partitioners.DefaultPartitioner();
  return (given) => {
    const { key } = given.message;
    return key == null ? roundRobin(given) : (murmur2(key) & 0x7fffffff) % given.partitionMetadata.length;
  };
};

export function createKafkaClient({ brokers, ssl, sasl }: KafkaOptions, log: Log): Kafka {
  return new kafkajs.Kafka({
    clientId: 'threatweir',
    brokers,
    sasl: sasl as SASLOptions | undefined,
    ssl: typeof ssl === 'boolean' ? ssl : loadTls(ssl),
    connectionTimeout: 10_000,
    // Callers retry for as long as an outage lasts, and report it. These retries only ride out a change of leader.
    retry: { retries: 4, initialRetryTime: 150, maxRetryTime: 2000 },
    logLevel: kafkajs.logLevel.WARN,
    logCreator: () => (entry) => log.debug({ error: describe(entry.log.error ?? entry.label) }, `kafkajs: ${entry.log.message}`),
  });
}

/** Turns an error from kafkajs into a `Failure`. A bug, or a `Failure` that a subscriber threw, is returned as it was thrown. */
export function translateKafkaError(error: unknown): Error {
  const cause = error instanceof kafkajs.KafkaJSAggregateError ? error.errors[0] : error;
  // kafkajs wraps whatever is thrown inside it in errors of its own.
  const original = causeChain(cause).find((link) => !(link instanceof kafkajs.KafkaJSError));
  if (original instanceof Failure || isBug(original)) return original;
  const message = `Kafka: ${describe(cause)}`;
  const failure = (code: FailureCode, remedy: string): Failure => new Failure(code, message, { remedy, cause });
  if (/SASL|authenticat/i.test(message)) return failure('credentials', 'Check kafka.sasl.');
  if (/authoriz/i.test(message))
    return failure('forbidden', 'Allow this user to create, write and read the topics and groups under kafka.topic_prefix.');
  if (/certificate/i.test(message)) return failure('certificate', "Name the brokers' CA in kafka.ssl.ca.");
  if (/replication.factor/i.test(message)) return failure('refused', 'Lower kafka.replication_factor.');
  if (/larger than the max/i.test(message))
    return failure('unavailable', 'Raise max.message.bytes of the topic to at least 1000000.');
  if (/timestamp.*out of/i.test(message)) return failure('unavailable', "Set this host's clock.");
  return failure('unavailable', 'Check kafka.brokers and kafka.ssl, and that the brokers are up.');
}
