import type { FastifyInstance } from 'fastify';
import { collectDefaultMetrics, type Gauge } from 'prom-client';
import { readForecast } from '../billing/forecast.js';
import { accountOf } from '../config/index.js';
import { startOf } from '../core/calendar.js';
import { groupBy } from '../core/collections.js';
import { DAY } from '../core/time.js';
import { readDestinations } from '../outputs/destinations/progress.js';
import { enrichmentGroup } from '../logs/enrich-topic.js';
import { countFindings } from '../intel/findings/list.js';
import { runChecks } from '../monitoring/doctor.js';
import type { Stalls } from '../monitoring/stalls.js';
import { countProblems } from '../monitoring/problem-counts.js';
import type { HealthRow } from '../monitoring/status.js';
import { readSourceRows, readStreams } from '../monitoring/streams.js';
import { Schedule } from '../lake/tables/schedule.js';
import { readLags } from '../pipeline/consuming/lag.js';
import type { Services } from '../pipeline/services.js';
import { OWN_SOURCES } from '../records/gap.js';
import { readConfiguredFleet } from '../sources/workers/fleet.js';

const READ_LIMIT_MS = 5000;

const STREAM = ['source', 'stream'];
const QUOTA = ['account', 'quota', 'products', 'period', 'unit'];

/** Each gauge's help, and then its labels. */
const GAUGES = {
  cursor_age_seconds: ['How far behind the present a stream has been read', ...STREAM],
  stream_failing: ["1 if a stream's last poll failed", ...STREAM],
  stream_stalled: ['1 if a stream has gone too long for its schedule without a successful poll', ...STREAM],
  consumer_lag: ['Messages that a sink has yet to commit', 'sink', 'kind'],
  backlog: ['Items that wait to be fetched', 'source'],
  gaps: ['Ranges that may be missing', 'source'],
  dead_letters: ['Rejected records', 'source'],
  findings: ['Files that a Worker let pass and that turned out bad, once for each task'],
  worker_available: ['1 if an appliance was available when it was last asked', 'worker'],
  worker_licence_expiry_seconds: ["When a Worker's licence expires, in Unix time", 'worker'],
  cloud_licence_expiry_seconds: ['When a licence for the cloud expires, in Unix time', 'account', 'licence'],
  quota_limit: ['The size of a quota', ...QUOTA],
  quota_used: ['How much of a quota is used in its present period', ...QUOTA],
  quota_remaining: ['How much of a quota is left in its present period', ...QUOTA],
  quota_runs_out_seconds: ['The day on which a quota runs out at the present rate, in Unix time; absent if it lasts', ...QUOTA],
  table_files: ['The data files of an Iceberg table', 'kind'],
  table_bytes: ["The size of a table's data files", 'kind'],
  table_last_commit_seconds: ['When files were last committed to a table, in Unix time; 0 if never', 'kind'],
  table_lag_seconds: ['How long a table has lacked a file of the lake', 'kind'],
  destination_lag: ['Changes and findings that a destination has yet to get', 'destination'],
  destination_lag_seconds: ['How long the oldest of those has waited', 'destination'],
  destination_failing: ['1 if messages wait for a retry, or if nothing moves although changes wait', 'destination'],
  backend_up: ['0 if the gauges that come from a backend could not be read, and are stale', 'backend'],
  healthy: ['1 if `status --check` would pass'],
  health: ['For each part that `status` lists: 0 if all is well, 1 for a warning, 2 for a failure', 'part'],
  verified_until_seconds: ['Both stores match what was archived before this Unix time; 0 if nothing is verified'],
} satisfies Record<string, [string, ...string[]]>;

type GaugeName = keyof typeof GAUGES;

/** The counters are this process's own. The gauges are read from the backends on each scrape, so every replica shows the same. */
export function metricsRoute(
  services: Services,
  stalls: Stalls,
  health: () => Promise<HealthRow[]>,
): (server: FastifyInstance) => void {
  const { metrics, backends, config } = services;
  const { registry } = metrics;
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const gauges = Object.fromEntries(
    Object.entries(GAUGES).map(([name, [help, ...labels]]) => [name, metrics.gauge(name, help, labels)]),
  ) as Record<GaugeName, Gauge>;
  const reset = (...names: GaugeName[]): void => names.forEach((name) => gauges[name].reset());

  const readers = {
    async health(): Promise<void> {
      const rows = await health();
      reset('health');
      for (const [part, own] of groupBy(rows, (row) => row.part))
        gauges.health.set({ part }, own.some(({ state }) => state === 'failing') ? 2 : own.every(({ well }) => well) ? 0 : 1);
      gauges.healthy.set(rows.every(({ well }) => well) ? 1 : 0);
      gauges.verified_until_seconds.set(Number(rows.find(({ part }) => part === 'audit')?.position ?? 0) / 1000);
    },
    async database(): Promise<void> {
      const states = await readStreams(services, stalls);
      for (const { part, name, lag: waiting } of await readSourceRows(services, states))
        if (part === 'backlog') gauges.backlog.set({ source: name }, waiting ?? 0);
      // A stream that is gone, such as a deleted user's, must not keep an alert firing.
      reset('cursor_age_seconds', 'stream_failing', 'stream_stalled');
      // Metrics are served without a token, so the streams of a source's users share one series, which shows the worst of them.
      for (const [source, ofSource] of groupBy(states, (state) => state.source)) {
        for (const [stream, own] of groupBy(ofSource, (state) => (state.isDiscovered ? 'all_users' : state.stream))) {
          const oldestMs = own.reduce((least, { position }) => Math.min(least, position?.getTime() ?? Infinity), Infinity);
          if (oldestMs < Infinity) gauges.cursor_age_seconds.set({ source, stream }, (Date.now() - oldestMs) / 1000);
          gauges.stream_stalled.set({ source, stream }, own.some(({ state }) => state === 'stalled') ? 1 : 0);
          gauges.stream_failing.set({ source, stream }, own.some(({ error }) => error) ? 1 : 0);
        }
      }
      for (const { worker, availability, licence_expires } of await readConfiguredFleet(backends.database, config)) {
        if (availability) gauges.worker_available.set({ worker }, availability === 'available' ? 1 : 0);
        if (licence_expires) gauges.worker_licence_expiry_seconds.set({ worker }, licence_expires.getTime() / 1000);
      }
      const licences = await backends.database.query<{ account: string; licence: string; end_date: string }>(
        `SELECT account, strain || '/' || id AS licence, end_date FROM threatweir.account_licences
         WHERE account = $1 AND end_date IS NOT NULL`,
        [accountOf(config)],
      );
      reset('cloud_licence_expiry_seconds');
      for (const { end_date, ...labels } of licences) gauges.cloud_licence_expiry_seconds.set(labels, startOf(end_date) + DAY);
      const tables = config.lake.tables ? await new Schedule(services).tables() : [];
      for (const { kind, files, bytes, committed_at, waited } of tables) {
        gauges.table_files.set({ kind }, files);
        gauges.table_bytes.set({ kind }, bytes);
        gauges.table_last_commit_seconds.set({ kind }, Number(committed_at) / 1000);
        gauges.table_lag_seconds.set({ kind }, waited);
      }
      for (const { name: destination, state, lag: waiting, position } of await readDestinations(services, { countsAll: true })) {
        gauges.destination_lag.set({ destination }, waiting ?? 0);
        const waitedMs = waiting && position ? Math.max(0, Date.now() - position.getTime()) : 0;
        gauges.destination_lag_seconds.set({ destination }, waitedMs / 1000);
        gauges.destination_failing.set({ destination }, state === 'failing' ? 1 : 0);
      }
      gauges.findings.set(await countFindings(backends.database));
      const counts = await countProblems(backends.database);
      reset('gaps', 'dead_letters');
      // Each series starts at zero, so that an alert on its increase fires for the first gap or dead letter.
      for (const source of [...Object.keys(config.sources), ...services.sources.polled.keys(), ...OWN_SOURCES])
        for (const gauge of [gauges.gaps, gauges.dead_letters]) gauge.set({ source }, 0);
      for (const { problem, source, pressing } of counts) gauges[problem].set({ source }, pressing);
    },
    async usage(): Promise<void> {
      const forecasts = config.sources.usage ? await readForecast(backends.database, accountOf(config)) : [];
      reset('quota_limit', 'quota_used', 'quota_remaining', 'quota_runs_out_seconds');
      for (const { account, quota, products, period, unit, limit, used, remaining, runs_out } of forecasts) {
        const labels = { account, quota, products, period, unit };
        gauges.quota_used.set(labels, used);
        if (limit !== null) gauges.quota_limit.set(labels, limit);
        if (remaining !== null) gauges.quota_remaining.set(labels, remaining);
        if (runs_out) gauges.quota_runs_out_seconds.set(labels, startOf(runs_out));
      }
    },
    async topics(): Promise<void> {
      for (const { sink, kind, lag } of await readLags(services)) gauges.consumer_lag.set({ sink, kind }, lag);
      for (const route of config.intel.enrich) {
        const group = enrichmentGroup(route);
        const lags = await backends.topics.lag(backends.qualify(group), [route.from]);
        gauges.consumer_lag.set({ sink: group.name, kind: route.from }, lags[route.from] ?? 0);
      }
    },
  };

  return (server) =>
    server.get('/metrics', { config: { worksWhileBehind: true } }, async (_, reply) => {
      for (const { check, state } of await runChecks(readers, READ_LIMIT_MS)) {
        if (check !== 'health') gauges.backend_up.set({ backend: check }, state === 'ok' ? 1 : 0);
        else if (state !== 'ok') gauges.healthy.set(0);
      }
      return reply.type(registry.contentType).send(await registry.metrics());
    });
}
