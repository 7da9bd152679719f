/** The forward peers of all transports, by id. */
export class Directory {}
