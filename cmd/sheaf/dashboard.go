package main

import (
	"example.com/sheaf/batch/api"
	"example.com/sheaf/batch/dashboard"
	"example.com/sheaf/batch/service"
)

func dashboardRoutes(svc *service.Service) api.Guest { return dashboard.Routes(svc) }
