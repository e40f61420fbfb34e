// Loaded into the built command with --import. It watches the libraries with which the command declares its commands, routes
// and metrics, so it needs to know nothing of src/. At exit it writes what it saw to the file that PROBE_FILE names.
import { subscribe } from 'node:diagnostics_channel';
import { writeFileSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { Command } from 'commander';
import { Registry } from 'prom-client';

const seen = { routes: [], metrics: [] };

const describeCommand = (command) => ({
  name: command.name(),
  aliases: command.aliases(),
  arguments: command.registeredArguments.map((argument) => ({ ...argument, name: argument.name() })),
  options: command.options,
  commands: command.commands.map(describeCommand),
});

const { parseAsync } = Command.prototype;
Command.prototype.parseAsync = function (...args) {
  seen.program = describeCommand(this);
  return parseAsync.apply(this, args);
};

const { registerMetric } = Registry.prototype;
Registry.prototype.registerMetric = function (metric) {
  seen.metrics.push({ name: metric.name, type: metric.constructor.name.toLowerCase(), labels: metric.labelNames });
  return registerMetric.call(this, metric);
};

subscribe('fastify.initialization', ({ fastify }) =>
  fastify.addHook('onRoute', ({ method, url }) => seen.routes.push({ methods: [method].flat(), url })),
);

if (isMainThread) process.on('exit', () => writeFileSync(process.env.PROBE_FILE, JSON.stringify(seen)));
