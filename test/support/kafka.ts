import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { stack, temporaryDirectory, withKafkaAdmin } from './backends.js';
import { deadPort } from './network.js';

/** Each message of a topic, by kcat. */
export function readTopic(topic) {
  const printed = execFileSync('kcat', ['-C', '-q', '-e', '-J', '-b', stack.KAFKA_BROKER, '-t', topic], {
    maxBuffer: 1e8,
    stdio: 'pipe',
  });
  return String(printed)
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

/** Writes each line as a message, by kcat. */
export function writeTopic(topic, lines, ...flags) {
  execFileSync('kcat', ['-P', '-b', stack.KAFKA_BROKER, '-t', topic, ...flags], { input: lines.join('\n') });
}

/** Writes `count` messages of `bytes` bytes each. kcat reads a file much faster than a long line. */
export function writeLarge(topic, count, bytes, ...flags) {
  const file = join(temporaryDirectory(), 'message');
  writeFileSync(file, Buffer.alloc(bytes, 'x'));
  writeTopic(topic, [], '-X', 'message.max.bytes=100000000', ...flags, ...Array(count).fill(file));
}

export async function createTopic(topic, settings = {}, numPartitions = 1) {
  const configEntries = Object.entries(settings).map(([name, value]) => ({ name, value: String(value) }));
  await withKafkaAdmin((admin) =>
    admin.createTopics({ topics: [{ topic, numPartitions, configEntries }], waitForLeaders: false }),
  );
  await expect.poll(() => withKafkaAdmin((admin) => admin.fetchTopicOffsets(topic))).toHaveLength(numPartitions);
}

/** Three brokers of the test's own, none of which is started yet. The first is also the controller. */
export async function threeBrokers() {
  const directory = temporaryDirectory();
  const installed = join(dirname(stack.KAFKA_CA), '..');
  const env = { ...process.env, PATH: `${process.env.PATH}:${installed}/tools/java/bin` };
  const java = ['-Xmx256m', '-XX:+UseSerialGC', '-XX:TieredStopAtLevel=1', '-cp', `${installed}/kafka/*`];
  const [controller, ...ports] = await Promise.all([deadPort(), deadPort(), deadPort(), deadPort()]);
  const running = new Map();
  const file = (id) => join(directory, `${id}.properties`);

  async function format(port, id) {
    const settings = {
      'process.roles': id === 0 ? 'broker,controller' : 'broker',
      'node.id': id,
      'log.dirs': join(directory, String(id)),
      'controller.quorum.voters': `0@127.0.0.1:${controller}`,
      'controller.listener.names': 'CONTROLLER',
      listeners: `PLAINTEXT://127.0.0.1:${port}${id === 0 ? `,CONTROLLER://127.0.0.1:${controller}` : ''}`,
      'listener.security.protocol.map': 'PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT',
      'auto.create.topics.enable': false,
      'log.cleaner.dedupe.buffer.size': 2_000_000,
      'offsets.topic.num.partitions': 1,
      'group.initial.rebalance.delay.ms': 0,
      'group.min.session.timeout.ms': 1000,
      'broker.heartbeat.interval.ms': 300,
    };
    writeFileSync(
      file(id),
      Object.entries(settings)
        .map((setting) => setting.join('='))
        .join('\n'),
    );
    const tool = ['kafka.tools.StorageTool', 'format', '--config', file(id), '--cluster-id', 'dGhyZWF0d2Vpci10aHJlZQ'];
    await promisify(execFile)('java', [...java, ...tool], { env });
  }

  async function stop(id, signal = 'SIGTERM') {
    const { child, exited } = running.get(id);
    child.kill(signal);
    await exited;
  }

  await Promise.all(ports.map(format));
  onTestFinished(() => Promise.all([...running.keys()].map((id) => stop(id, 'SIGKILL'))));
  return {
    brokers: [`127.0.0.1:${ports[0]}`],
    stop,
    start(id) {
      const child = spawn('java', [...java, 'kafka.Kafka', file(id)], { env, stdio: 'ignore' });
      running.set(id, { child, exited: once(child, 'exit') });
    },
  };
}
