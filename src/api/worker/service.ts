import type { Writable } from 'node:stream';
import { z } from 'zod';
import type { Appliance, ApplianceRequest } from './appliance.js';
import { jsonBody } from '../http.js';
import { parseMetrics, type Sample } from './prometheus.js';
import * as documents from './documents.js';
import { fileForm, TRANSFER_TIMEOUT } from './tasks.js';

/** Every endpoint that reports part of an appliance's state. */
export const STATE_ENDPOINTS = {
  available: { api: 'service', path: '/srv/{word}/v1/available', accept: [503] },
  sysinfo: { api: 'service', path: '/srv/{word}/v1/sysinfo' },
  mode: { api: 'service', path: '/srv/{word}/v1/mode' },
  stats: { api: 'service', path: '/srv/{word}/v1/stats' },
  licence_status: { api: 'license', path: '/api/license/v1/status/' },
  licence: { api: 'license', path: '/api/license/v1/' },
  rule_set: { api: 'rules', path: '/api/{word}/v1/yara' },
  sync_status: { api: 'rules', path: '/api/{word}/v2/sync-status' },
  metrics: { api: 'metrics', path: '/metrics' },
} satisfies Record<string, ApplianceRequest>;

/** The service, licensing, rule-set and metrics APIs of an appliance. */
export class WorkerServiceApi {
  constructor(private readonly appliance: Appliance) {}

  availability(): Promise<{ availability: documents.Availability; reason: string }> {
    return this.appliance.send(STATE_ENDPOINTS.available, ({ status, body }) => {
      const reason = body.toString().trim();
      return { availability: documents.availabilityOf(status, reason), reason };
    });
  }

  systemInformation(): Promise<documents.SystemInformation> {
    return this.read(STATE_ENDPOINTS.sysinfo, documents.systemInformation);
  }

  async isPaused(): Promise<boolean> {
    return (await this.read(STATE_ENDPOINTS.mode, documents.operatingMode)).paused;
  }

  setPaused(paused: boolean): Promise<void> {
    return this.appliance.command({ ...STATE_ENDPOINTS.mode, method: 'PUT', ...jsonBody({ paused }) });
  }

  statistics(): Promise<documents.Statistics> {
    return this.read(STATE_ENDPOINTS.stats, documents.statistics);
  }

  metrics(): Promise<Sample[]> {
    return this.appliance.send(STATE_ENDPOINTS.metrics, ({ body }) => parseMetrics(body.toString()).samples);
  }

  async licenceStatus(): Promise<string> {
    return (await this.read(STATE_ENDPOINTS.licence_status, documents.licenceStatus)).status;
  }

  /** On an appliance that has no machine id, this generates one. */
  licence(): Promise<documents.Licence> {
    return this.read(STATE_ENDPOINTS.licence, documents.licence);
  }

  /** Replaces the appliance's machine id. A regular licence is tied to the old id. */
  async generateMachineId(): Promise<string> {
    const request = { api: 'license', method: 'POST', path: '/api/license/v1/machine-id/generate', once: true } as const;
    return (await this.read(request, z.object({ machineId: z.string() }))).machineId;
  }

  /** Resolves to the appliance's message. */
  async uploadLicence(path: string): Promise<string> {
    const request = { api: 'license', method: 'PUT', path: '/api/license/v1/upload', body: await fileForm(path) } as const;
    return (await this.read(request, z.object({ message: z.string() }))).message;
  }

  async ruleSetId(): Promise<string> {
    return (await this.read(STATE_ENDPOINTS.rule_set, documents.ruleSet)).id;
  }

  syncStatus(errorsOnly = false): Promise<documents.SyncStatus> {
    return this.read({ ...STATE_ENDPOINTS.sync_status, query: { errorOnly: errorsOnly || undefined } }, documents.syncStatus);
  }

  resyncRules(): Promise<void> {
    return this.appliance.command({ api: 'rules', method: 'POST', path: '/api/{word}/v1/pull/all' });
  }

  /** Streams the zip of support logs into `destination`, and then ends the stream. */
  saveSupportArchive(destination: Writable): Promise<void> {
    const path = '/api/{word}/v1/support';
    return this.appliance.command({ api: 'service', path, saveTo: destination, once: true, timeout: TRANSFER_TIMEOUT });
  }

  private async read<T>(request: ApplianceRequest, schema: z.ZodType<T>): Promise<T> {
    return (await this.appliance.call(request, schema)).document;
  }
}
