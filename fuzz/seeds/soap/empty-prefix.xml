<Envelope><Body><:propSet>a</propSet></Body></Envelope>
