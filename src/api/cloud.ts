import type { z } from 'zod';
import { readEnvelope, type Answer } from './document.js';
import { basicAuthorization, HttpClient, type HttpRequest, type Surroundings } from './http.js';
import type { Service } from './http-failures.js';
import type { CloudOptions } from './options.js';

const service: Service = {
  name: 'The cloud',
  configKey: 'cloud',
  credentialsRemedy: 'Check cloud.username and cloud.password.',
  forbiddenRemedy: 'This account is not entitled to that API: have it licensed, or take what uses it out of the config.',
};

/** The connection that the cloud's APIs share. */
export class Cloud {
  private readonly http: HttpClient;
  readonly format: CloudOptions['format'];

  constructor(options: CloudOptions, around?: Surroundings) {
    this.format = options.format;
    this.http = new HttpClient(
      { ...options, service, authorization: basicAuthorization(options.username, options.password) },
      around,
    );
  }

  /** The cloud's clock, in Unix seconds. */
  now(): number {
    return this.http.now();
  }

  call<Document>(request: HttpRequest, schema: z.ZodType<Document>): Promise<Answer<Document>> {
    return this.http.request(request, (response) => ({ ...response, document: readEnvelope(response.body, schema) }));
  }

  close(): Promise<void> {
    return this.http.close();
  }
}
