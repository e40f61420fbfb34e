import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, type Gauge } from 'prom-client';
import { readForecast } from '../billing/forecast.js';
import { accountOf } from '../config/index.js';
import { startOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { DAY } from '../core/time.js';
import { DESTINATIONS_SOURCE, readDestinations } from '../outputs/destinations/progress.js';
import { enrichmentGroup } from '../logs/enrich-topic.js';
import { countFindings } from '../intel/findings/list.js';
import { runChecks } from '../monitoring/doctor.js';
import type { Stalls } from '../monitoring/stalls.js';
import { countProblems, type HealthRow } from '../monitoring/status.js';
import { readSourceRows, readStreams } from '../monitoring/streams.js';
import { AUDIT_SOURCE } from '../integrity/audit/differences.js';
import { Schedule } from '../lake/tables/schedule.js';
import { readLags } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import { readConfiguredFleet } from '../sources/workers/fleet.js';

const READ_LIMIT_MS = 5000;

/** The counters are this process's own. The gauges are read from the backends on each scrape, so every replica shows the same. */
export function metricsRoute(
  services: Services,
  stalls: Stalls,
  health: () => Promise<HealthRow[]>,
): (server: FastifyInstance) => void {
  const { metrics, backends, config } = services;
  const { registry } = metrics;
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const cursorAge = metrics.gauge('cursor_age_seconds', 'How far behind the present a stream has been read', [
    'source',
    'stream',
  ]);
  const failing = metrics.gauge('stream_failing', "1 if a stream's last poll failed", ['source', 'stream']);
  const stalled = metrics.gauge('stream_stalled', '1 if a stream has gone too long for its schedule without a successful poll', [
    'source',
    'stream',
  ]);
  const lag = metrics.gauge('consumer_lag', 'Messages that a sink has yet to commit', ['sink', 'kind']);
  const backlog = metrics.gauge('backlog', 'Items that wait to be fetched', ['source']);
  const problems = {
    gaps: metrics.gauge('gaps', 'Ranges that may be missing', ['source']),
    dead_letters: metrics.gauge('dead_letters', 'Rejected records', ['source']),
  };
  const findings = metrics.gauge('findings', 'Files that a Worker let pass and that turned out bad, once for each task', []);
  const available = metrics.gauge('worker_available', '1 if an appliance was available when it was last asked', ['worker']);
  const expiry = metrics.gauge('worker_licence_expiry_seconds', "When a Worker's licence expires, in Unix time", ['worker']);
  const cloudExpiry = metrics.gauge('cloud_licence_expiry_seconds', 'When a licence for the cloud expires, in Unix time', [
    'account',
    'licence',
  ]);
  const quotaGauge = (name: string, help: string): Gauge =>
    metrics.gauge(`quota_${name}`, help, ['account', 'quota', 'products', 'period', 'unit']);
  const quotas = {
    limit: quotaGauge('limit', 'The size of a quota'),
    used: quotaGauge('used', 'How much of a quota is used in its present period'),
    remaining: quotaGauge('remaining', 'How much of a quota is left in its present period'),
    runs_out: quotaGauge(
      'runs_out_seconds',
      'The day on which a quota runs out at the present rate, in Unix time; absent if it lasts',
    ),
  };
  const tableGauge = (name: string, help: string): Gauge => metrics.gauge(`table_${name}`, help, ['kind']);
  const tables = {
    files: tableGauge('files', 'The data files of an Iceberg table'),
    bytes: tableGauge('bytes', "The size of a table's data files"),
    committed_at: tableGauge('last_commit_seconds', 'When files were last committed to a table, in Unix time; 0 if never'),
    waited: tableGauge('lag_seconds', 'How long a table has lacked a file of the lake'),
  };
  const destinationGauge = (name: string, help: string): Gauge => metrics.gauge(`destination_${name}`, help, ['destination']);
  const destinations = {
    lag: destinationGauge('lag', 'Changes and findings that a destination has yet to get'),
    waited: destinationGauge('lag_seconds', 'How long the oldest of those has waited'),
    failing: destinationGauge('failing', '1 if messages wait for a retry, or if nothing moves although changes wait'),
  };
  const up = metrics.gauge('backend_up', '0 if the gauges that come from a backend could not be read, and are stale', [
    'backend',
  ]);
  const healthy = metrics.gauge('healthy', '1 if `status --check` would pass', []);
  const partHealth = metrics.gauge(
    'health',
    'For each part that `status` lists: 0 if all is well, 1 for a warning, 2 for a failure',
    ['part'],
  );
  const verified = metrics.gauge(
    'verified_until_seconds',
    'Both stores match what was archived before this Unix time; 0 if nothing is verified',
    [],
  );

  const readers = {
    async health(): Promise<void> {
      const rows = await health();
      partHealth.reset();
      for (const [part, own] of groupBy(rows, (row) => row.part))
        partHealth.set({ part }, own.some(({ state }) => state === 'failing') ? 2 : own.every(({ well }) => well) ? 0 : 1);
      healthy.set(rows.every(({ well }) => well) ? 1 : 0);
      verified.set(Number(rows.find(({ part }) => part === 'audit')?.position ?? 0) / 1000);
    },
    async database(): Promise<void> {
      const states = await readStreams(services);
      for (const { part, name, lag: waiting } of await readSourceRows(services, states))
        if (part === 'backlog') backlog.set({ source: name }, waiting ?? 0);
      const late = stalls.find(states);
      // A stream that is gone, such as a deleted user's, must not keep an alert firing.
      for (const gauge of [cursorAge, failing, stalled]) gauge.reset();
      // Metrics are served without a token, so the streams of a source's users share one series, which shows the worst of them.
      for (const [source, ofSource] of groupBy(states, (state) => state.source)) {
        for (const [stream, own] of groupBy(ofSource, (state) => (state.isDiscovered ? 'all_users' : state.stream))) {
          const oldestMs = own.reduce((least, { position }) => Math.min(least, position?.getTime() ?? Infinity), Infinity);
          if (oldestMs < Infinity) cursorAge.set({ source, stream }, (Date.now() - oldestMs) / 1000);
          stalled.set({ source, stream }, own.some((state) => late.get(state) === 'stalled') ? 1 : 0);
          failing.set({ source, stream }, own.some(({ error }) => error) ? 1 : 0);
        }
      }
      for (const { worker, availability, licence_expires } of await readConfiguredFleet(backends.database, config)) {
        if (availability) available.set({ worker }, availability === 'available' ? 1 : 0);
        if (licence_expires) expiry.set({ worker }, licence_expires.getTime() / 1000);
      }
      const licences = await backends.database.query<{ account: string; licence: string; end_date: string }>(
        `SELECT account, strain || '/' || id AS licence, end_date FROM threatweir.account_licences
         WHERE account = $1 AND end_date IS NOT NULL`,
        [accountOf(config)],
      );
      cloudExpiry.reset();
      for (const { end_date, ...labels } of licences) cloudExpiry.set(labels, startOf(end_date) + DAY);
      for (const table of config.lake.tables ? await new Schedule(services).tables() : []) {
        const values = { ...table, committed_at: Number(table.committed_at) / 1000 };
        for (const name of Object.keys(tables) as (keyof typeof tables)[]) tables[name].set({ kind: table.kind }, values[name]);
      }
      for (const { name: destination, state, lag: waiting, position } of await readDestinations(services)) {
        destinations.lag.set({ destination }, waiting ?? 0);
        destinations.waited.set({ destination }, waiting && position ? Math.max(0, Date.now() - position.getTime()) / 1000 : 0);
        destinations.failing.set({ destination }, state === 'failing' ? 1 : 0);
      }
      findings.set(await countFindings(backends.database));
      const counts = await countProblems(backends.database);
      Object.values(problems).forEach((gauge) => gauge.reset());
      // Each series starts at zero, so that an alert on its increase fires for the first gap or dead letter.
      for (const source of [...Object.keys(config.sources), 'topics', AUDIT_SOURCE, DESTINATIONS_SOURCE])
        Object.values(problems).forEach((gauge) => gauge.set({ source }, 0));
      for (const { problem, source, count } of counts) problems[problem].set({ source }, count);
    },
    async usage(): Promise<void> {
      const forecasts = config.sources.usage ? await readForecast(backends.database, accountOf(config)) : [];
      for (const gauge of Object.values(quotas)) gauge.reset();
      for (const { account, quota, products, period, unit, ...figures } of forecasts) {
        const values = { ...figures, runs_out: figures.runs_out && startOf(figures.runs_out) };
        for (const name of Object.keys(quotas) as (keyof typeof quotas)[])
          if (values[name] !== null) quotas[name].set({ account, quota, products, period, unit }, Number(values[name]));
      }
    },
    async topics(): Promise<void> {
      for (const { sink, kind, lag: messages } of await readLags(services)) lag.set({ sink, kind }, messages);
      for (const route of config.intel.enrich) {
        const group = enrichmentGroup(route);
        lag.set(
          { sink: group.name, kind: route.from },
          (await backends.topics.lag(backends.qualify(group), [route.from]))[route.from] ?? 0,
        );
      }
    },
  };

  return (server) =>
    server.get('/metrics', { config: { worksWhileBehind: true } }, async (_, reply) => {
      for (const { check, state } of await runChecks(readers, READ_LIMIT_MS)) {
        if (check !== 'health') up.set({ backend: check }, state === 'ok' ? 1 : 0);
        else if (state !== 'ok') healthy.set(0);
      }
      return reply.type(registry.contentType).send(await registry.metrics());
    });
}
