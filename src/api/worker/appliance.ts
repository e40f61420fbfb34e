import type { z } from 'zod';
import { check, toAnswer, type Answer } from '../document.js';
import { HttpClient, tokenAuthorization, type HttpRequest, type ClientHooks } from '../http.js';
import { wireNamesOptions, type WireNames } from '../options.js';
import type { HttpResponse } from '../response.js';
import type { WorkerOptions } from './options.js';

export interface ApplianceRequest extends Omit<HttpRequest, 'group'> {
  /** Which of the appliance's APIs is called. It selects the token. */
  api: keyof WorkerOptions['tokens'];
}

/** The connection to one Worker, Hub or Manager, which its APIs share. */
export class Appliance {
  readonly name: string;
  private readonly http: HttpClient;

  constructor(
    readonly options: WorkerOptions,
    readonly wireNames: WireNames = wireNamesOptions.parse({}),
    hooks?: ClientHooks,
  ) {
    const { name } = options;
    const configKey = `workers[${name}]`;
    const remedy = `Check ${configKey}.token, or the one for this API in ${configKey}.tokens.`;
    const service = { name: `The appliance ${name}`, configKey, credentialsRemedy: remedy };
    this.name = name;
    this.http = new HttpClient({ ...options, service, secrets: () => options }, hooks);
  }

  /** `{word}` in the path stands for `wire_names.path_word`. */
  send<T>({ api, path, headers, ...request }: ApplianceRequest, read: (response: HttpResponse) => T | Promise<T>): Promise<T> {
    const token = this.options.tokens[api] ?? this.options.token;
    const authorization = token && tokenAuthorization(token);
    const address = { group: `worker_${api}`, path: path.replace('{word}', this.wireNames.path_word) };
    return this.http.request({ ...request, ...address, headers: { ...headers, authorization } }, read);
  }

  call<Document>(request: ApplianceRequest, schema: z.ZodType<Document>): Promise<Answer<Document>> {
    return this.send(request, (response) => toAnswer(response, ({ parsed }) => check(parsed, schema)));
  }

  /** Sends a request, and ignores the body of the response. */
  async command(request: ApplianceRequest): Promise<void> {
    await this.send(request, () => undefined);
  }

  close(): Promise<void> {
    return this.http.close();
  }
}
