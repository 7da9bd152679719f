import { UserError } from '../base/errors.ts';

/** An error that the API answers with an HTTP status, and a command with its message. */
export class Refused extends UserError {
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message, status === 400 ? 2 : 1);
  }
}
