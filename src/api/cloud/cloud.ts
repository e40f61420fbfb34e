import type { z } from 'zod';
import { readEnvelope, toAnswer, type Answer } from '../document.js';
import { basicAuthorization, HttpClient, type HttpRequest, type ClientHooks, type Secrets } from '../http.js';
import type { Service } from '../http-failures.js';
import { wireNamesOptions, type CloudOptions, type WireNames } from '../options.js';
import type { HttpResponse } from '../response.js';

const service: Service = {
  name: 'The cloud',
  configKey: 'cloud',
  credentialsRemedy: 'Check cloud.username and cloud.password.',
  forbiddenRemedy: 'This account is not entitled to that API: have it licensed, or take what uses it out of the config.',
};

/** The management limit is counted by the minute, so a command that needs a few requests does not have to wait. */
const BURSTS = { management: 6 };

/** The connection that the cloud's APIs share. */
export class Cloud {
  private readonly http: HttpClient;
  readonly format: CloudOptions['format'];
  readonly account: string;
  readonly username: string;
  /** Whether questions about URLs are marked private. */
  readonly private: boolean;

  constructor(
    options: Omit<CloudOptions, 'private'> & { private?: boolean },
    private readonly hooks?: ClientHooks,
    private readonly wireNames: WireNames = wireNamesOptions.parse({}),
  ) {
    this.format = options.format;
    this.account = options.account;
    this.username = options.username;
    this.private = options.private ?? true;
    const secrets = (): Secrets => ({ ...options, authorization: basicAuthorization(options.username, options.password) });
    this.http = new HttpClient({ ...options, ...secrets(), service, bursts: BURSTS, secrets }, hooks);
  }

  /** The cloud's clock, in Unix seconds. */
  now(): number {
    return this.http.now();
  }

  /**
   * Like `now`, but if the cloud has not responded yet, first requests its root path, which costs no quota and has a Date header.
   */
  async askTime(signal?: AbortSignal): Promise<number> {
    if (!this.http.hasAnswered) {
      await this.http
        .request({ group: 'clock', path: '/', signal }, () => undefined)
        .catch((error: unknown) => {
          if (!this.http.hasAnswered) throw error;
        });
    }
    return this.now();
  }

  enveloped(content: object): object {
    return { [this.wireNames.envelope]: content };
  }

  /** The body of a request, as JSON in its envelope. */
  queryBody(query: object): string {
    return JSON.stringify(this.enveloped({ query }));
  }

  send<T>(request: HttpRequest, read: (response: HttpResponse) => T): Promise<T> {
    return this.http.request(request, (response) => {
      if (response.status === 200) this.hooks?.onQuotaSpent?.(request.group, request.cost ?? 1);
      return read(response);
    });
  }

  call<Document>(request: HttpRequest, schema: z.ZodType<Document>): Promise<Answer<Document>> {
    return this.send(request, (response) => toAnswer(response, (payload) => readEnvelope(payload, schema)));
  }

  close(): Promise<void> {
    return this.http.close();
  }
}
